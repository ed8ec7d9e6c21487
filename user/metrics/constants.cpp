#include "metrics/constants.h"

#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <set>

#include <fmt/core.h>

#include "base/cpus.h"
#include "base/files.h"
#include "base/text.h"

namespace bpfsamp::metrics {
namespace {

CpuList cpus_in(const std::string& file) {
  return read_value(file).and_then(parse_cpu_list).value_or(CpuList{});
}

// How many different lists of neighbours the CPUs have.
double count_units(const std::string& folder, std::string_view list) {
  std::set<std::string> units;
  for (const int cpu : cpus_in(folder + "/online"))
    units.insert(read_value(fmt::format("{}/cpu{}/topology/{}", folder, cpu, list)).value_or(""));
  return static_cast<double>(units.size());
}

std::optional<double> time_stamp_hertz() {
#if defined(__x86_64__)
  constexpr unsigned kTimeStampLeaf = 0x15;
  constexpr unsigned kFrequencyLeaf = 0x16;
  unsigned divisor = 0;
  unsigned factor = 0;
  unsigned crystal = 0;
  unsigned unused = 0;
  if (__get_cpuid(kTimeStampLeaf, &divisor, &factor, &crystal, &unused) != 0 && divisor != 0 &&
      factor != 0 && crystal != 0)
    return static_cast<double>(crystal) * factor / divisor;
  unsigned megahertz = 0;
  if (__get_cpuid(kFrequencyLeaf, &megahertz, &unused, &unused, &unused) != 0 && megahertz != 0)
    return megahertz * 1e6;
#endif
  return std::nullopt;
}

}  // namespace

std::optional<double> machine_constant(std::string_view name, const events::Machine& machine) {
  const std::string cpus = machine.sysfs() + "/devices/system/cpu";
  if (name == "#num_cpus") return cpus_in(cpus + "/present").size();
  if (name == "#num_cpus_online") return cpus_in(cpus + "/online").size();
  if (name == "#num_cores") return count_units(cpus, "core_cpus_list");
  if (name == "#num_dies") return count_units(cpus, "die_cpus_list");
  if (name == "#num_packages") return count_units(cpus, "package_cpus_list");
  if (name == "#smt_on") return read_value(cpus + "/smt/active") == "1" ? 1 : 0;
  if (name == "#has_pmem")
    return access((machine.sysfs() + "/firmware/acpi/tables/NFIT").c_str(), F_OK) == 0 ? 1 : 0;
  if (name == "#system_tsc_freq") return time_stamp_hertz();
  if (name != "#slots" || machine.cores().empty()) return std::nullopt;
  const std::string slots =
      fmt::format("{}/{}/caps/slots", machine.devices(), machine.cores()[0]->name);
  const uint64_t count = parse_number(read_value(slots).value_or("")).value_or(0);
  return count == 0 ? std::nullopt : std::optional<double>(count);
}

}  // namespace bpfsamp::metrics
