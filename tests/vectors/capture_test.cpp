// Capture at a forced switch, on the running kernel.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "base/text.h"
#include "sources/vector_cpu.h"
#include "support/paths.h"
#include "support/report.h"

namespace bpfsamp::test {
namespace {

using query::RegisterSet;
using testing::AnyOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

std::string loops() { return build_path("tests/vectors/simd_loops"); }
bool cpu_has(RegisterSet set) { return sources::VectorCpu::detect().has(set); }

class Capture : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_UNLESS_SAMPLING();
    if (run({"chrt", "--fifo", "1", "true"}).status != 0)
      GTEST_SKIP() << "needs real-time priority";
  }
};

struct CountingLoop {
  const char* name;
  RegisterSet set;
  std::vector<std::string> lanes;
};

void PrintTo(const CountingLoop& loop, std::ostream* out) { *out << loop.name; }

Arguments in_step_query(const CountingLoop& loop) {
  Arguments arguments = {"-e",       "cpu-clock:u",
                         "-F",       "997",
                         "--filter", fmt::format("sym == 'count_{}' && reg.r13 == 1", loop.name)};
  for (const std::string& lane : loop.lanes)
    arguments.insert(arguments.end(), {"--by", "reg.r12 - " + lane});
  arguments.insert(arguments.end(), {"--", loops(), loop.name, "600"});
  return arguments;
}

void expect_in_step(const ReportEvent& event) {
  EXPECT_THAT(event.text, HasSubstr("switch-out"));
  for (const ReportRow& row : event.rows) {
    for (const auto& [lane, behind] : row.key) EXPECT_THAT(behind, AnyOf("0x0", "0x1")) << lane;
  }
}

class Counting : public Capture, public testing::WithParamInterface<CountingLoop> {};

TEST_P(Counting, LanesKeepStepWithAGeneralRegister) {
  if (!cpu_has(GetParam().set)) GTEST_SKIP() << "this CPU lacks the registers";
  const ReportEvent event = sample(in_step_query(GetParam()));
  expect_in_step(event);
  EXPECT_GT(event.counted, 200U);
  EXPECT_LE(event.lost, event.seen / 50) << event.text;
}

INSTANTIATE_TEST_SUITE_P(
    Registers, Counting,
    testing::Values(CountingLoop{"xmm", RegisterSet::kXmm, {"xmm9.u64[0]", "xmm9.u32[2]"}},
                    CountingLoop{"ymm", RegisterSet::kYmm, {"ymm9.u64[1]", "ymm9.u64[3]"}},
                    CountingLoop{"zmm", RegisterSet::kZmm, {"zmm9.u64[4]", "zmm9.u64[7]"}},
                    CountingLoop{"zmm16", RegisterSet::kZmm, {"xmm21.u64[0]", "zmm21.u64[7]"}},
                    CountingLoop{"mask", RegisterSet::kMask, {"k5"}}),
    testing::PrintToStringParamName());

TEST_F(Capture, WorksWithoutRealTimePriority) {
  Arguments command = {"prlimit",
                       "--rtprio=0",
                       "setpriv",
                       "--bounding-set=-sys_nice",
                       "--inh-caps=-sys_nice",
                       build_path("bpfsamp"),
                       "run",
                       "--format",
                       "json"};
  for (const std::string& word : in_step_query({"xmm", RegisterSet::kXmm, {"xmm9.u64[1]"}}))
    command.push_back(word);
  const Outcome outcome = run(command);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const ReportEvent event = parse_report(outcome.out).at(0);
  expect_in_step(event);
  EXPECT_GT(event.counted, 0U);
  EXPECT_THAT(event.text, HasSubstr("without real-time priority"));
}

// The preemptor cannot displace it.
TEST_F(Capture, LosesTheSamplesOfARealTimeTask) {
  const ReportEvent event = sample({"-e", "cpu-clock:u", "--by", "xmm9.u64[0]", "--", "chrt",
                                    "--fifo", "2", loops(), "xmm", "100"});
  EXPECT_GT(event.lost, event.counted);
  EXPECT_THAT(event.text, HasSubstr("task_not_switched_out"));
  EXPECT_THAT(event.text, testing::Not(HasSubstr("unexplained")));
}

TEST_F(Capture, ReadsAComponentInItsInitialStateAsZero) {
  if (!cpu_has(RegisterSet::kYmm)) GTEST_SKIP() << "this CPU lacks AVX";
  const ReportEvent event =
      sample({"-e", "cpu-clock:u", "--filter", "sym == 'clear_upper' && reg.r13", "--by",
              "reg.r13,ymm9.u8[31]", "--", loops(), "clear", "400"});
  ASSERT_EQ(event.rows.size(), 2U);
  for (const ReportRow& row : event.rows) {
    EXPECT_EQ(row.key.at("ymm9.u8[31]"), row.key.at("reg.r13") == "0x1" ? "0xff" : "0x0");
  }
}

TEST_F(Capture, RecipeFindsAPlantedDenormal) {
  const ReportEvent event =
      sample({"--filter", "denormal(xmm0.f32) || denormal(xmm1.f32) || denormal(xmm2.f32)", "--by",
              "sym,xmm2.f32[2],stack", "--", loops(), "scale", "500"});
  const uint64_t found = event.by("sym")["scale_decayed"];
  EXPECT_GT(found, 10U);
  EXPECT_EQ(event.by("sym").count("scale_healthy"), 0U);
  EXPECT_GE(event.by("xmm2.f32[2]")["1e-40"], found);
  EXPECT_EQ(event.with_stack("_start;*;main;*scale_decayed"), found);
}

TEST_F(Capture, RecipeFindsAHalfEmptyMask) {
  if (!cpu_has(RegisterSet::kMask)) GTEST_SKIP() << "this CPU lacks AVX-512";
  const ReportEvent event =
      sample({"--by", "sym,dso", "--hist", "popcount(k1)", "--", loops(), "masked", "500"});
  std::map<std::string, long double> medians;
  for (const ReportRow& row : event.rows) {
    if (row.hist.contains("count") && row.hist.at("count") > 0 && row.key.at("dso") == "simd_loops")
      medians[row.key.at("sym")] = row.hist.at("p50");
  }
  EXPECT_EQ(medians, (std::map<std::string, long double>{{"add_full", 16}, {"add_half", 8}}));
  EXPECT_GT(event.by("sym")["scale_healthy"], 0U);  // It runs with add_half's mask still in k1.
}

TEST_F(Capture, TheSumOfFloatsIsExact) {
  const ReportEvent event = sample({"-e", "uprobe:" + loops() + ":takes_step", "--by", "comm",
                                    "--hist", "xmm1.f64[0]", "--", loops(), "calls", "0"});
  // One in 2,000 is 1.12, and the others 1: both in one bucket.
  const long double sum = event.rows.at(0).hist.at("sum") - event.counted;
  EXPECT_NEAR(static_cast<double>(sum), static_cast<double>(event.rows.at(0).hist.at("max") - 1),
              1e-9);
}

TEST_F(Capture, ProbesSeeFloatArguments) {
  const std::string address(trim(shell("nm " + loops() + " | awk '/takes_step/ {print $1}'").out));
  const auto events = sample_events({"-e", "uprobe:" + loops() + ":takes_push", "-e",
                                     "uprobe:" + loops() + ":takes_step", "-e",
                                     "uprobe:" + loops() + ":takes_relative", "--by", "xmm0.f64[0]",
                                     "--", loops(), "calls", "0"});
  const ReportEvent breakpoint =
      sample({"-e", "mem:0x" + address + ":x", "--by", "xmm0.f64[0]", "--", loops(), "calls", "0"});
  for (const ReportEvent& event : {events.at(0), events.at(1), events.at(2), breakpoint}) {
    Tally values = event.by("xmm0.f64[0]");
    EXPECT_EQ(event.seen, 2000U) << event.name;
    EXPECT_LE(event.lost, 40U) << event.text;
    EXPECT_THAT(values, ElementsAre(Key("-0.5"), Key("2.25"))) << event.name;
    EXPECT_NEAR(values["-0.5"], 500, event.lost) << event.name;
  }
}

TEST_F(Capture, KernelCodeHasNoVectors) {
  const ReportEvent event =
      sample({"-e", "cpu-clock", "--filter", "mode == 'kernel'", "--by", "xmm0.u8[0]", "--", "dd",
              "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=100"});
  EXPECT_THAT(event.by("xmm0.u8[0]"), ElementsAre(Key("[none]")));
}

// How often the preemptors were woken by 2,000 hits of a probe. The shell is a child of the
// sampler.
int bell_wake_ups(const std::string& filter) {
  const TempDir folder;
  const Outcome outcome = run_bpfsamp(
      {"run", "-o", folder / "out.json", "-e", "uprobe:" + loops() + ":takes_push", "--filter",
       filter, "--by", "pid", "--", "sh", "-c",
       loops() + " calls 0; cat /proc/$PPID/task/*/status | awk '/^Name/ {ours = /preempt/} "
                 "ours && /^voluntary/ {sum += $2; ++threads} END {print threads ? sum - threads : "
                 "-1}'"});
  return std::stoi(outcome.out);
}

TEST_F(Capture, OnlySamplesThatNeedVectorsForceASwitch) {
  EXPECT_GT(bell_wake_ups("pid > 0 && xmm0.f64[0] > 1"), 1500);
  EXPECT_THAT(bell_wake_ups("xmm0.f64[0] > 1 && pid == 0"),
              testing::AllOf(testing::Ge(0), testing::Lt(100)));
  EXPECT_EQ(bell_wake_ups("pid > 0"), -1);
}

TEST(RegisterList, AgreesWithTheKernelAndWithWhatRunAccepts) {
  const std::string names = run_bpfsamp({"list", "--registers", "--format", "names"}).out;
  const std::tuple<std::string, std::string, std::string> sets[] = {
      {"sse2", "xmm0-15", "xmm0.u8[0]"},    {"avx", "ymm0-15", "ymm0.u8[0]"},
      {"avx512f", "zmm0-31", "zmm0.u8[0]"}, {"avx512f", "k0-7", "k1"},
      {"", "reg.r16-31", "reg.r16"},        {"user_shstk", "reg.ssp", "reg.ssp"}};
  for (const auto& [flag, listed, field] : sets) {
    const bool present = names.find(listed) != std::string::npos;
    if (!flag.empty()) {  // The kernel prints no flag for APX.
      EXPECT_EQ(present, run({"grep", "-qw", flag, "/proc/cpuinfo"}).status == 0) << listed;
    }
    if (present) continue;
    const Outcome refused = run_bpfsamp({"run", "--by", field, "--", "true"});
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.err, HasSubstr("lacks the register of '" + field + "'"));
  }
}

}  // namespace
}  // namespace bpfsamp::test
