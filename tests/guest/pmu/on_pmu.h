#pragma once

#include <ostream>
#include <string>

#include "guest/harness/fixture.h"
#include "guest/pmu/programs/planted.h"

namespace bpfsamp::test {

// An emulated CPU, and what the vendors' manuals and Linux's drivers say that it has.
struct CpuModel {
  std::string name;
  std::string perf_loads;  // Its load event, as perf takes it.
  int counters = 0;        // The general ones of CPU 0.
  bool ibs = false;
  bool hybrid = false;
  bool original_pebs = false;  // No eventing ip, TLB, locks or stores.
  bool adaptive_pebs = false;  // Or later.
  bool two_latencies = false;  // And blocked loads.
  bool retire_latency = false;
  bool tsx = false;
};

struct PmuMachine {
  CpuModel cpu;
  std::string kernel;
};

std::ostream& operator<<(std::ostream& out, const PmuMachine& machine);

// On each CPU model and kernel. There are three CPUs: the last is in another socket, and on a
// hybrid model it is the E-core.
class OnPmu : public GuestFixture, public testing::WithParamInterface<PmuMachine> {
 protected:
  void SetUp() override;

  static const CpuModel& cpu() { return GetParam().cpu; }
  static bool on_6_1() { return GetParam().kernel == "6.1"; }
  // One CPU of each type.
  static std::vector<int> core_types() { return cpu().hybrid ? std::vector{0, 2} : std::vector{0}; }
  static int memory_period() { return cpu().ibs ? 20000 : 10007; }
  // The options for the user's loads, at that period.
  static std::string loads();
  // Matches the total of a function with this many fast accesses. IBS picks among them by chance.
  static testing::Matcher<uint64_t> about_accesses(uint64_t count);
  // An event of CPU 0's PMU.
  static std::string raw_event(const std::string& terms);
};

[[nodiscard]] testing::Matcher<uint64_t> about(uint64_t value, double tolerance);

}  // namespace bpfsamp::test
