#include "base/cpus.h"

#include <set>

#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"

namespace bpfsamp {

Result<CpuList> parse_cpu_list(std::string_view text) {
  constexpr uint64_t kHighestCpu = 8191;
  std::set<int> cpus;
  for (const std::string_view range : split(text, ',')) {
    const size_t dash = range.find('-');
    const auto first = parse_number(range.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_number(range.substr(dash + 1));
    if (!first || !last || *first > *last || *last > kHighestCpu) {
      return mistake(fmt::format("'{}' is not a CPU or a range of CPUs", range),
                     "write a list such as 0-3,8");
    }
    for (uint64_t cpu = *first; cpu <= *last; ++cpu) cpus.insert(static_cast<int>(cpu));
  }
  return CpuList(cpus.begin(), cpus.end());
}

Result<CpuList> online_cpus() {
  return read_value("/sys/devices/system/cpu/online").and_then(parse_cpu_list);
}

Result<CpuList> present_cpus() {
  return read_value("/sys/devices/system/cpu/present").and_then(parse_cpu_list);
}

Result<CpuList> possible_cpus() {
  return read_value("/sys/devices/system/cpu/possible").and_then(parse_cpu_list);
}

}  // namespace bpfsamp
