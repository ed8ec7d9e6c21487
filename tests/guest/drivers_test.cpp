// The habits of each PMU driver, and the ways in which the kernel holds samples back.
#include <nlohmann/json.hpp>

#include "guest/in_guest.h"

namespace bpfsamp::test {
namespace {

using testing::HasSubstr;

constexpr const char* kMaxRate = "/proc/sys/kernel/perf_event_max_sample_rate";

// IBS tags every kind of operation, in both modes, and times only the loads that miss L1.
constexpr const char* kIbsRecords =
    "op=other data_src=0x1 times=50\n"
    "op=load addr=0x1000 phys_addr=0x9000 data_src=0x10268100142 times=2\n"
    "op=load addr=0x2000 latency=300 insn_latency=320 data_src=0x11a68201042 times=3\n"
    "op=store addr=0x3000 data_src=0x10269080144 times=4\n"
    "op=load ip=0xffffffff81000000 addr=0x4000 data_src=0x10268100142 times=5\n";

TEST_P(InGuest, HybridCoresEachUseTheirOwnEncoding) {
  script("hybrid", "latency=70 data_src=0x10268100142 times=10\n");
  const std::string both = " -- sh -c 'replay -c 0 script; replay -c 2 -r 2 script'";
  const Tally expected = {{"0 L1", 10}, {"2 L1", 20}};
  EXPECT_EQ(sample("-e mem-loads --by cpu,mem.level" + both).by({"cpu", "mem.level"}), expected);
  EXPECT_THAT(sh("dmesg"), testing::AllOf(HasSubstr("cpu_core config=0x1cd"),
                                          HasSubstr("cpu_atom config=0x5d0")));
  const GuestResult by_default = sample("-a --by cpu" + both);
  EXPECT_EQ(by_default.name, "cycles");
  EXPECT_EQ(by_default.by({"cpu"}), (Tally{{"0", 10}, {"2", 20}}));
}

TEST_P(InGuest, TimeOnTheOtherTypeOfCoreIsNotMultiplexing) {
  script("hybrid", "times=10\n");
  EXPECT_EQ(sample("-e cpu_atom/instructions/ -c 1000 --by cpu"
                   " -- taskset -c 0 sh -c 'replay -c 0 -r 20 script; replay -c 2 script'")
                .by({"cpu"}, "total"),
            (Tally{{"2", 10000}}));
}

TEST_P(InGuest, IbsGivesUserLoadsOfOneCommand) {
  script("ibs", kIbsRecords);
  // Another process plays the same records meanwhile.
  change("replay -c 1 -r 1000000 -b 1 script >/dev/null 2>&1 & echo $! >other",
         "kill $(cat other); while kill -0 $(cat other) 2>/dev/null; do sleep 0.05; done");
  const Arguments keys = {"addr", "phys_addr", "latency", "insn_latency", "mem.level"};
  EXPECT_EQ(sample("-e mem-loads:u --by addr,phys_addr,latency,insn_latency,mem.level"
                   " -- replay -c 0 script")
                .by(keys),
            (Tally{{"0x1000 0x9000 [none] [none] L1", 2}, {"0x2000 [none] 300 320 RAM", 3}}));
}

TEST_P(InGuest, IbsGivesStoresAtItsOwnPeriod) {
  script("ibs", kIbsRecords);
  EXPECT_EQ(sample("-e mem-stores -a -c 1001 --by addr -- replay script").by({"addr"}, "total"),
            (Tally{{"0x3000", 4 * 992}}));
}

TEST_P(InGuest, ThrottlingIsReported) {
  script("icelake", "times=5000\n");
  change(std::string("echo 1000 >") + kMaxRate, std::string("echo 100000 >") + kMaxRate);
  const GuestResult result = sample("-e cycles -c 1000 --by sym -- replay -b 50 script");
  EXPECT_LT(result.seen, 5000);
  EXPECT_THAT(result.err, HasSubstr("overflows=" + std::to_string(result.seen) + ' '));
  EXPECT_GT(result.details.at("throttled"), 0);
}

TEST_P(InGuest, MultiplexingIsReportedAndCorrected) {
  script("icelake counters=1", "times=2000\n");
  const GuestResult result =
      sample("-e cycles -e instructions -c 1000 --by comm -- replay -b 1 script");
  EXPECT_EQ(result.seen + result.events.at(1).seen, 2000);
  const nlohmann::json times = nlohmann::json::parse(result.text).at("counter");
  const double share = times.at("running_ns").get<double>() / times.at("enabled_ns").get<double>();
  EXPECT_LT(share, 1);
  EXPECT_NEAR(result.by({}, "total").at(""), result.seen * 1000 / share, result.seen * 10);
}

TEST_P(InGuest, ARateAboveTheKernelsLimitIsLoweredWithAWarning) {
  change(std::string("echo 100 >") + kMaxRate, std::string("echo 100000 >") + kMaxRate);
  const GuestResult result = sample("-e cpu-clock -F 999 --by period -- workload spin 300");
  EXPECT_THAT(result.by({"period"}), testing::ElementsAre(testing::Key("10000000")));
  EXPECT_THAT(result.err + result.json, HasSubstr("perf_event_max_sample_rate"));
}

TEST_P(InGuest, ALimitThatDropsDuringTheRunIsReported) {
  change("", std::string("echo 100000 >") + kMaxRate);
  const GuestResult result =
      sample(std::string("-e cpu-clock -F 999 --by comm -- sh -c 'echo 500 >") + kMaxRate + "'");
  EXPECT_THAT(result.text, HasSubstr("perf_event_max_sample_rate"));
}

}  // namespace
}  // namespace bpfsamp::test
