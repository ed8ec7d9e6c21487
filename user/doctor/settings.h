#pragma once

#include "doctor/finding.h"

namespace bpfsamp::doctor {

// The kernel, its settings and this process's privileges: the causes behind a failed trial.
[[nodiscard]] Findings check_settings();

}  // namespace bpfsamp::doctor
