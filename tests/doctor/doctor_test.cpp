#include <gmock/gmock.h>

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
