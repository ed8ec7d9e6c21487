// Several events at once, and the ways in which the kernel holds samples back.
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "guest/pmu/on_pmu.h"

namespace bpfsamp::test {
namespace {

constexpr char kInCountDown[] = R"( -c 200003 --filter 'sym == "count_down"' --by sym)";

uint64_t total_of(const ReportEvent& event) {
  uint64_t total = 0;
  for (const ReportRow& row : event.rows) total += row.total;
  return total;
}

// Runs what follows while perf has this many events on CPU 0.
std::string beside_perf(int count, const std::string& event) {
  return fmt::format("perf stat -o /dev/null -C 0 -e {} --",
                     fmt::join(Arguments(count, event), ","));
}

TEST_P(OnPmu, EachMemberOfAGroupIsSampled) {
  const GuestResult result =
      sample(fmt::format("-e '{{cycles,instructions}}:u' {} -- planted split", kInCountDown));
  ASSERT_EQ(result.events.size(), 2);
  for (const ReportEvent& event : result.events) {
    EXPECT_THAT(total_of(event), about(SPLIT_INSTRUCTIONS, 0.02)) << event.name;
  }
}

TEST_P(OnPmu, LoadsAndStoresAreSampledTogether) {
  if (cpu().original_pebs || cpu().ibs) GTEST_SKIP() << "this CPU has one memory event at a time";
  const GuestResult result = sample(
      loads() + R"(-e mem-stores:u --filter 'sym == "stores"' --by data_sym -- planted stores)");
  const auto all_in = [](const char* variable) {
    return testing::ElementsAre(testing::Pair(variable, about(FAST_ACCESSES / 10007, 0.05)));
  };
  EXPECT_THAT(result.events.at(0).by("data_sym"), all_in("in_l1"));
  EXPECT_THAT(result.events.at(1).by("data_sym"), all_in("written"));
}

TEST_P(OnPmu, MultiplexingIsReportedAndCorrected) {
  if (!has_program("perf")) GTEST_SKIP() << "perf is not installed";
  const GuestResult result = sample_in(
      guest(),
      fmt::format("-C 0 -e instructions:u {} -- planted split split split split", kInCountDown),
      beside_perf(2 * cpu().counters, raw_event("event=0xc4")));
  const nlohmann::json times = nlohmann::json::parse(result.text).at("counter");
  EXPECT_LT(times.at("running_ns").get<double>(), 0.8 * times.at("enabled_ns").get<double>());
  EXPECT_LT(result.counted * 200003, 0.8 * 4 * SPLIT_INSTRUCTIONS);
  EXPECT_THAT(total_of(result), about(4 * SPLIT_INSTRUCTIONS, 0.2));
  EXPECT_THAT(result.err, testing::HasSubstr("Multiplexed"));
}

// perf pins an event on each counter that could count cycles, but for the watchdog's.
TEST_P(OnPmu, TheNmiWatchdogHoldsACounter) {
  if (!has_program("perf")) GTEST_SKIP() << "perf is not installed";
  const auto sample_cycles = [this] {
    return sample_in(
        guest(), fmt::format("-C 0 -e cycles:u {} -- planted split", kInCountDown),
        beside_perf(cpu().counters - (cpu().ibs ? 1 : 0), raw_event("event=0xc4") + 'D'));
  };
  ASSERT_EQ(sh("sysctl -n kernel.nmi_watchdog"), "1\n");
  const GuestResult starved = sample_cycles();
  EXPECT_EQ(starved.seen, 0);
  EXPECT_THAT(starved.err, testing::HasSubstr("Multiplexed"));
  change("sysctl kernel.nmi_watchdog=0", "sysctl kernel.nmi_watchdog=1");
  EXPECT_THAT(total_of(sample_cycles()), about(SPLIT_INSTRUCTIONS, 0.02));
}

TEST_P(OnPmu, ThrottlingIsReported) {
  // The limit can be written only while the kernel adjusts it.
  const auto limit = [](int rate) {
    return fmt::format(
        "sysctl {0}cpu_time_max_percent=25 {0}event_max_sample_rate={1} {0}cpu_time_max_percent=0",
        "kernel.perf_", rate);
  };
  change(limit(1000), limit(100000));
  for (const std::string event : {"cycles:u", "cycles:uP"}) {
    const GuestResult result = sample("-e " + event + kInCountDown + " -- planted split");
    // 100 ms at the limit, of the 500 samples that are due.
    EXPECT_THAT(result.counted, about(100, 0.4)) << event;
    EXPECT_THAT(result.details.at("throttled"), about(25, 0.4)) << event;
  }
}

// Among 1,000 keys, some bucket of the table nearly always gets three.
TEST_P(OnPmu, RepeatedKeysStayInTheKernel) {
  if (cpu().ibs) GTEST_SKIP() << "IBS would take too many samples of other instructions";
  const GuestResult result = sample(
      R"(-e mem-loads:u -c 4001 --filter 'ip < 0x410000' --by addr -- planted $(yes keys | head -n 10))");
  EXPECT_THAT(result.counted, about(10 * FAST_ACCESSES / 4001, 0.02));
  EXPECT_LT(result.details.at("ring_records"), 1100);
}

}  // namespace
}  // namespace bpfsamp::test
