#include <sched.h>

#include <cmath>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "base/perf_open.h"
#include "doctor/workloads.h"
#include "support/paths.h"
#include "support/report.h"

namespace bpfsamp::test {
namespace {

using testing::ContainsRegex;

TEST(Doctor, SucceedsWhereSamplingWorks) {
  SKIP_UNLESS_SAMPLING();
  const Outcome outcome = run_bpfsamp({"doctor"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, ContainsRegex("ok +sampling"));
  // Every line that is not "ok" is followed by a fix.
  EXPECT_THAT(outcome.out, testing::Not(ContainsRegex("(limited|FAILED) [^\n]*\n([^ ]|$)")));
}

TEST(Doctor, VerifiesNothingWithoutAPmu) {
  SKIP_UNLESS_SAMPLING();
  perf_event_attr cycles{.type = PERF_TYPE_HARDWARE};
  if (perf_open(cycles, {.pid = 0}).valid()) GTEST_SKIP() << "this machine has a PMU";
  const Outcome outcome = run_bpfsamp({"doctor", "--verify"});
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.out, testing::MatchesRegex("(skip [^\n]* no hardware PMU\n){12}"));
}

// The clock stands in for cycles, so this shows on any real CPU that the truth is true.
TEST(Doctor, TheSplitWorkloadHasItsSharesAndMarks) {
  SKIP_UNLESS_SAMPLING();
  const std::string marked = "reg." BPFSAMP_MARKED_REGISTER;
  const ReportEvent event =
      sample({"-e", "cpu-clock:u", "-F", "4999", "--by", marked, "--", build_path("bpfsamp"),
              "doctor", "--workload", fmt::format("split@{}", sched_getcpu())});
  Tally marks = event.by(marked);
  const auto heavy = static_cast<double>(marks[fmt::format("{:#x}", doctor::kHeavyMark)]);
  const auto light = static_cast<double>(marks[fmt::format("{:#x}", doctor::kLightMark)]);
  ASSERT_GT(heavy + light, 100);
  EXPECT_NEAR(heavy / (heavy + light), doctor::kHeavyShare, 0.02 + 2 / std::sqrt(heavy + light));
}

TEST(Doctor, RefusesAWorkloadThatItCannotRun) {
  for (const char* request : {"split", "split@x", "split@99999", "share@0", "other@0", "@"}) {
    EXPECT_EQ(run_bpfsamp({"doctor", "--workload", request}).status, 2) << request;
  }
}

TEST(Doctor, AsksForPrivileges) {
  SKIP_UNLESS_SAMPLING();
  const Outcome outcome = run({"setpriv", "--bounding-set=-all", build_path("bpfsamp"), "doctor"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out,
              ContainsRegex("FAILED +privileges[^\n]*CAP_BPF[^\n]*\n +fix: run with sudo"));
  EXPECT_THAT(outcome.out, ContainsRegex("FAILED +sampling"));
}

TEST(Doctor, NamesWhatTheSmallestSetOfCapabilitiesCosts) {
  SKIP_UNLESS_SAMPLING();
  const Outcome outcome =
      run({"setpriv", "--bounding-set=-all,+bpf,+perfmon", build_path("bpfsamp"), "doctor"});
  EXPECT_THAT(outcome.out, ContainsRegex("limited +privileges +no CAP_SYS_ADMIN.*CAP_SYSLOG"));
}

TEST(Doctor, NamesMissingBtf) {
  SKIP_UNLESS_SAMPLING();
  const Outcome outcome =
      run({"unshare", "-m", "sh", "-c", "mount -t tmpfs none /sys/kernel/btf && exec \"$0\" doctor",
           build_path("bpfsamp")});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, ContainsRegex("FAILED +BTF[^\n]*\n +fix: [^\n]*CONFIG_DEBUG_INFO_BTF"));
}

}  // namespace
}  // namespace bpfsamp::test
