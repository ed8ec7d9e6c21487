// Older kernels. tests/guest/pmu has the registers of PEBS records.
#include <gmock/gmock.h>

#include "guest/harness/fixture.h"
#include "support/paths.h"
#include "support/report.h"

namespace bpfsamp::test {
namespace {

using testing::HasSubstr;

// The whole machine, with the second loop on a CPU that has been offline meanwhile.
void check_switch_capture(Guest& guest) {
  const ReportEvent event = sample_in(guest, R"(-a -e cpu-clock:u -F 61 \
    --filter 'sym ~ "count_?mm" && reg.r13 == 1' \
    --by 'sym, reg.r12 - (sym == "count_xmm" ? xmm9.u64[1] : ymm9.u64[3]) <= 1' -- sh -c '
      simd_loops xmm 3000
      echo 0 >/sys/devices/system/cpu/cpu1/online
      echo 1 >/sys/devices/system/cpu/cpu1/online
      taskset 2 simd_loops ymm 3000')");
  EXPECT_THAT(event.text, HasSubstr("switch-out"));
  EXPECT_LE(event.lost, event.seen / 50) << event.text;
  ASSERT_EQ(event.rows.size(), 2U);
  for (const ReportRow& row : event.rows) {
    EXPECT_THAT(row.key, testing::Contains(testing::Pair(testing::StartsWith("reg.r12"), "1")));
    EXPECT_GT(row.samples, 20U) << row.key.at("sym");
  }
}

class VectorsInGuest : public testing::TestWithParam<std::string> {};

TEST_P(VectorsInGuest, ComeFromSwitches) {
  Guest guest({.kernel = GetParam(), .files = {build_path("tests/vectors/simd_loops")}});
  if (!guest.unavailable().empty()) GTEST_SKIP() << guest.unavailable();
  check_switch_capture(guest);
  EXPECT_THAT(guest.shell("dmesg").out, testing::Not(testing::ContainsRegex("WARNING:|BUG:")));
}

INSTANTIATE_TEST_SUITE_P(Linux, VectorsInGuest, testing::ValuesIn(kGuestKernels));

}  // namespace
}  // namespace bpfsamp::test
