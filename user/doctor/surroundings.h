#pragma once

#include <string>

#include "doctor/finding.h"

namespace bpfsamp::doctor {

// The cgroups, containers, PMUs and registers. `host_root` is as in the sampler's options.
[[nodiscard]] Findings check_surroundings(const std::string& host_root);

}  // namespace bpfsamp::doctor
