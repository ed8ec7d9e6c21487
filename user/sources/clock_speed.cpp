#include "sources/clock_speed.h"

#include <cstdio>
#include <fstream>

#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"

namespace bpfsamp::sources {

uint64_t clock_speed(int cpu) {
  const std::string limit =
      fmt::format("/sys/devices/system/cpu/cpu{}/cpufreq/cpuinfo_max_freq", cpu);
  if (const auto kilohertz = parse_number(read_value(limit).value_or(""))) return *kilohertz * 1000;
  // Without cpufreq, as in a virtual machine, the first CPU's line has the nominal speed.
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line) && !line.empty();) {
    unsigned megahertz = 0;
    if (std::sscanf(line.c_str(), "cpu MHz : %u", &megahertz) == 1 ||
        std::sscanf(line.c_str(), "clock : %u", &megahertz) == 1) {
      return uint64_t{megahertz} * 1'000'000;
    }
  }
  return 0;
}

}  // namespace bpfsamp::sources
