// These need a real PMU. Each asks the kernel, and not bpfsamp, whether the machine has the
// feature.
#include <unistd.h>

#include <gmock/gmock.h>

#include "base/perf_open.h"
#include "support/paths.h"
#include "support/report.h"

namespace bpfsamp::test {
namespace {

bool has_pmu_file(const std::string& path) {
  return access(("/sys/bus/event_source/devices/" + path).c_str(), F_OK) == 0;
}

bool opens_cycles(int precision) {
  perf_event_attr attr{.type = PERF_TYPE_HARDWARE, .sample_period = 1'000'000};
  attr.precise_ip = precision;
  return can_sample() && perf_open(attr, {.pid = 0}).valid();
}

bool has_pebs() {
  return opens_cycles(2) && !has_pmu_file("ibs_op") &&
         (has_pmu_file("cpu/caps/max_precise") || has_pmu_file("cpu_core"));
}

bool has_memory_samples() {
  const bool listed =
      has_pmu_file("cpu/events/mem-loads") || has_pmu_file("cpu_core/events/mem-loads");
  return (listed && opens_cycles(1)) || (can_sample() && has_pmu_file("ibs_op"));
}

ReportEvent sample_traffic(Arguments arguments) {
  arguments.insert(arguments.end(), {"--", build_path("tests/hardware/memory_traffic")});
  return sample(arguments);
}

TEST(Hardware, CyclesAreTheDefaultAndHaveWholeStacks) {
  if (!opens_cycles(0)) GTEST_SKIP() << "this machine cannot sample cycles";
  const ReportEvent event = sample_traffic({});
  EXPECT_EQ(event.name, "cycles");
  EXPECT_GT(event.with_stack("_start;*;main;chase"), 0);
  EXPECT_GT(event.with_stack("_start;*;main;store"), 0);
}

TEST(Hardware, DoctorVerifiesThePmu) {
  if (!opens_cycles(0)) GTEST_SKIP() << "this machine cannot sample cycles";
  const Outcome outcome = run_bpfsamp({"doctor", "--verify"});
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
}

TEST(Hardware, SlowLoadsComeFromTheBigArray) {
  if (!has_memory_samples()) GTEST_SKIP() << "this machine has no memory sampling";
  const ReportEvent event = sample_traffic(
      {"-e", "mem-loads", "--filter", R"(sym == "chase" && latency > 100)", "--by", "data_sym"});
  ASSERT_GT(event.counted, 0) << event.text;
  EXPECT_GT(event.by("data_sym")["links"], event.counted * 9 / 10);
}

TEST(Hardware, StoresGoToTheCounter) {
  if (!has_memory_samples()) GTEST_SKIP() << "this machine has no memory sampling";
  const ReportEvent event =
      sample_traffic({"-e", "mem-stores", "--filter", R"(sym == "store")", "--by", "data_sym"});
  ASSERT_GT(event.counted, 0) << event.text;
  EXPECT_GT(event.by("data_sym")["hot_counter"], event.counted * 9 / 10);
}

// With large PEBS, BPF would see one record in dozens.
TEST(Hardware, PebsGivesEveryRecordWithItsRegisters) {
  if (!has_pebs()) GTEST_SKIP() << "this machine has no PEBS";
  const ReportEvent event = sample_traffic({"-e", "instructions:upp", "-c", "1000003", "--filter",
                                            R"(sym == "store" && exact)", "--by", "arg0"});
  EXPECT_THAT(event.by("arg0"), testing::ElementsAre(testing::Key("0x5eed")));
  EXPECT_GT(event.seen, (1 << 26) / 1000003);  // The set-up alone takes more instructions.
}

}  // namespace
}  // namespace bpfsamp::test
