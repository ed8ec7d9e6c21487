#pragma once

#include "doctor/finding.h"

namespace bpfsamp::doctor {

// Samples this process for real, with one kind of event after the other. The first finding says
// whether sampling works at all.
[[nodiscard]] Findings try_sampling();

}  // namespace bpfsamp::doctor
