#pragma once

#include <string_view>
#include <vector>

#include "base/result.h"

namespace bpfsamp {

using CpuList = std::vector<int>;  // Ascending, without repeats.

// The kernel's notation, such as "0-3,8".
[[nodiscard]] Result<CpuList> parse_cpu_list(std::string_view text);
[[nodiscard]] Result<CpuList> online_cpus();
// Those that can come online without being plugged in first.
[[nodiscard]] Result<CpuList> present_cpus();
[[nodiscard]] Result<CpuList> possible_cpus();

}  // namespace bpfsamp
