#pragma once

#include <functional>
#include <string>

#include "base/result.h"
#include "doctor/verdicts.h"

namespace bpfsamp::doctor {

// `feature` names the type of core too, if there are several.
using VerdictSink = std::function<Status(const std::string& feature, const Verdict& verdict)>;

// Samples workloads of known truth with each hardware feature, on one CPU of each type.
[[nodiscard]] Status verify_hardware(const VerdictSink& report);

}  // namespace bpfsamp::doctor
