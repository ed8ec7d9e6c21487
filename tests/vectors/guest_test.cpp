// Older kernels, and the PEBS record of the scripted PMU.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "guest/harness/guest.h"
#include "support/paths.h"
#include "support/report.h"

namespace bpfsamp::test {
namespace {

using testing::HasSubstr;

ReportEvent sample_in(Guest& guest, const std::string& arguments) {
  const Outcome outcome = guest.shell("bpfsamp run --format json " + arguments);
  if (outcome.status != 0) throw std::runtime_error(arguments + " failed:\n" + outcome.err);
  return parse_report(outcome.out).at(0);
}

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

void check_pebs_record(Guest& guest) {
  std::string record = "times=50 ax=7";
  std::string keys = "reg.ax";
  std::map<std::string, std::string> with_xmm = {{"reg.ax", "0x7"}};
  std::map<std::string, std::string> without_xmm = {{"reg.ax", "0x8"}};
  for (int word = 0; word < 32; ++word) {
    const std::string lane = fmt::format("xmm{}.u64[{}]", word / 2, word % 2);
    with_xmm[lane] = fmt::format("{:#x}", 0xfedcba9876543200 + word);
    without_xmm[lane] = "[none]";
    record += fmt::format(" xmm{}.{}={}", word / 2, word % 2, with_xmm[lane]);
    keys += ',' + lane;
  }
  guest.write("script", record + "\ntimes=20 ax=8\n");
  const ReportEvent event = sample_in(guest, "-e mem-loads --by '" + keys + "' -- replay script");
  EXPECT_THAT(event.text, HasSubstr("\"pebs\""));
  EXPECT_EQ(event.by("reg.ax"), (Tally{{"0x7", 50}, {"0x8", 20}}));
  for (const ReportRow& row : event.rows)
    EXPECT_EQ(row.key, row.samples == 50 ? with_xmm : without_xmm);
}

void check_later_vectors_are_declared(Guest& guest) {
  const ReportEvent event =
      sample_in(guest, "-e mem-loads --by 'ymm0.u64[3]' -- replay -b 1 script");
  EXPECT_THAT(event.text, HasSubstr("switch-out"));
  EXPECT_THAT(event.text, HasSubstr("later than the precise record"));
  EXPECT_EQ(event.seen, 70U);
  EXPECT_GT(event.counted, 0U);
}

class VectorsInGuest : public testing::TestWithParam<std::string> {};

// One test, because a boot takes seconds.
TEST_P(VectorsInGuest, ComeFromSwitchesAndFromPebs) {
  Guest guest({.kernel = GetParam(), .files = {build_path("tests/vectors/simd_loops")}});
  if (!guest.unavailable().empty()) GTEST_SKIP() << guest.unavailable();
  check_switch_capture(guest);
  ASSERT_EQ(guest.shell("pmu icelake").status, 0);
  check_pebs_record(guest);
  check_later_vectors_are_declared(guest);
  EXPECT_THAT(guest.shell("dmesg").out, testing::Not(testing::ContainsRegex("WARNING:|BUG:")));
}

INSTANTIATE_TEST_SUITE_P(Linux, VectorsInGuest, testing::ValuesIn(kGuestKernels));

}  // namespace
}  // namespace bpfsamp::test
