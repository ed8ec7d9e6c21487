#include "guest/pmu/on_pmu.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
#include "support/paths.h"

namespace bpfsamp::test {
namespace {

std::vector<PmuMachine> pmu_machines() {
  const auto loads = [](const char* pmu) {
    return fmt::format("{}/event=0xcd,umask=1,ldlat=3/upp", pmu);
  };
  const auto with_aux = [&](const char* pmu) {
    return fmt::format("{{{}/event=3,umask=0x82/u,{}}}", pmu, loads(pmu));
  };
  const std::vector<CpuModel> models = {
      {.name = "nehalem",
       .perf_loads = "cpu/event=0xb,umask=0x10,ldlat=3/up",
       .counters = 4,
       .original_pebs = true},
      {.name = "skylake", .perf_loads = loads("cpu"), .counters = 4, .tsx = true},
      {.name = "icelake",
       .perf_loads = loads("cpu"),
       .counters = 8,
       .adaptive_pebs = true,
       .tsx = true},
      {.name = "sapphirerapids",
       .perf_loads = with_aux("cpu"),
       .counters = 8,
       .adaptive_pebs = true,
       .two_latencies = true,
       .tsx = true},
      {.name = "alderlake",
       .perf_loads = with_aux("cpu_core"),
       .counters = 8,
       .hybrid = true,
       .adaptive_pebs = true,
       .two_latencies = true},
      {.name = "pantherlake",
       .perf_loads = loads("cpu_core"),
       .counters = 10,
       .hybrid = true,
       .adaptive_pebs = true,
       .two_latencies = true,
       .retire_latency = true},
      // Without G and H, perf retries with ever fewer fields.
      {.name = "zen4", .perf_loads = "ibs_op//GH", .counters = 6, .ibs = true}};
  std::vector<PmuMachine> machines;
  for (const CpuModel& model : models) {
    for (const std::string kernel : {"6.1", "6.12", "7.3"}) {
      if (model.name != "pantherlake" || kernel == "7.3") machines.push_back({model, kernel});
    }
  }
  return machines;
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const PmuMachine& machine) {
  std::string name = machine.cpu.name + '_' + machine.kernel;
  std::ranges::replace(name, '.', '_');
  return out << name;
}

void OnPmu::SetUp() {
  GuestOptions options = {
      .kernel = GetParam().kernel,
      .pmu = cpu().name,
      .files = {build_path("tests/guest/pmu/in_turn"), build_path("tests/guest/pmu/planted"),
                build_path("tests/guest/pmu/sharing"), build_path("tests/serve/movers"),
                LIBMICROHTTPD},
      // Else the kernel lowers its limit on the rate, and each test depends on those before it.
      .more = {"--cpus", "3,sockets=2,cores=2,maxcpus=4", "--append",
               "sysctl.kernel.perf_cpu_time_max_percent=0"}};
  if (has_program("perf")) options.files.emplace_back(trim(shell("command -v perf").out));
  use_guest(options);
}

void OnPmu::limit_rate(int hertz) {
  // The limit can be written only while the kernel adjusts it.
  const auto limit = [](int rate) {
    return fmt::format(
        "sysctl {0}cpu_time_max_percent=25 {0}event_max_sample_rate={1} {0}cpu_time_max_percent=0",
        "kernel.perf_", rate);
  };
  change(limit(hertz), limit(100000));
}

std::string OnPmu::loads() { return fmt::format("-e mem-loads:u -c {} ", memory_period()); }

testing::Matcher<uint64_t> OnPmu::about_accesses(uint64_t count) {
  return about(count, cpu().ibs ? 0.45 : 0.03);
}

std::string OnPmu::raw_event(const std::string& terms) {
  return (cpu().hybrid ? "cpu_core/" : "cpu/") + terms + '/';
}

testing::Matcher<uint64_t> about(uint64_t value, double tolerance) {
  const auto margin = static_cast<uint64_t>(static_cast<double>(value) * tolerance);
  return testing::AllOf(testing::Ge(value - margin), testing::Le(value + margin));
}

INSTANTIATE_TEST_SUITE_P(Emulated, OnPmu, testing::ValuesIn(pmu_machines()),
                         testing::PrintToStringParamName());

}  // namespace bpfsamp::test
