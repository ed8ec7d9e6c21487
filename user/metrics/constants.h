#pragma once

#include <optional>
#include <string_view>

#include "events/machine.h"

namespace bpfsamp::metrics {

// One of perf's literals that describe the machine, such as "#num_cpus", in lower case. Empty if it
// is unknown, or if this machine does not tell.
[[nodiscard]] std::optional<double> machine_constant(std::string_view name,
                                                     const events::Machine& machine);

}  // namespace bpfsamp::metrics
