// Events, registers and addresses, each against a workload whose truth is known.
#include <fmt/core.h>

#include "cross/foreign_guest.h"
#include "stacks/stack_checks.h"

namespace bpfsamp::test {
namespace {

using testing::HasSubstr;

const char* const kInRegion = "--filter 'addr >= 0x200000000000 && addr < 0x300000000000'";

// 100 million instructions in light() and 300 million in heavy(), sampled every millionth.
std::string on_known_work(const std::string& options) {
  return fmt::format("-e {}:u -c 1000003 {} -- known_work 100", platform().instructions, options);
}

TEST_P(ForeignGuest, SamplesInstructionsByTheirTableName) {
  const ReportEvent event = sample(on_known_work(""));
  EXPECT_NEAR(event.with_stack(from_main("light")), 100, 5) << heaviest(event.by("stack"));
  EXPECT_NEAR(event.with_stack(from_main("heavy")), 300, 15);
  EXPECT_EQ(event.lost, 0U);
}

TEST_P(ForeignGuest, SamplesCyclesAtTheDefaultRate) {
  for (const std::string& event : {"-e " + platform().cycles, std::string()}) {
    const ReportEvent result = sample(event + " -- scenarios-nofp plain 300");
    EXPECT_THAT(result.name, testing::AnyOf(platform().cycles, "cycles"));
    expect_stacks(result, "*;spin", from_main("plain;spin"));
  }
}

TEST_P(ForeignGuest, ReadsRegistersAtAnOverflow) {
  const std::string saved = platform().is_arm ? "reg.x19" : "reg.r19";
  const auto name = [](int argument) {
    return platform().is_arm ? fmt::format("reg.x{}", argument)
                             : fmt::format("reg.r{}", argument + 3);
  };
  const ReportEvent event = sample(on_known_work(
      fmt::format("--filter \"sym == 'heavy' && {} == 0x21 && reg.sp % 16 == 0\" --by {},{},{},{}",
                  name(1), name(0), name(2), name(5), saved)));
  ASSERT_EQ(event.rows.size(), 1U) << event.text;
  EXPECT_NEAR(event.counted, 300, 15);
  EXPECT_EQ(event.rows[0].key, (std::map<std::string, std::string>{{name(0), "0xfedcba9876543210"},
                                                                   {name(2), "0x22"},
                                                                   {name(5), "0xffffffffffffffff"},
                                                                   {saved, "0xfedcba9876543210"}}));
}

TEST_P(ForeignGuest, UprobeGivesExactArgumentsAndStacks) {
  const ReportEvent event = sample(fmt::format(
      "-e uprobe:{}:probe --by arg0,stack workload arguments 100", path_of("workload")));
  EXPECT_EQ(event.by("arg0"),
            (Tally{{"0x2a", 100}, {"0xfedcba9876543210", 200}, {"0xffffffffffffffff", 300}}));
  EXPECT_EQ(event.with_stack(from_main("known_arguments;probe")), 600U)
      << heaviest(event.by("stack"));
}

TEST_P(ForeignGuest, TracepointIsExactAndHasBothStacks) {
  const ReportEvent event = sample("-e raw_syscalls:sys_enter workload syscalls 500");
  EXPECT_EQ(event.with_stack(from_main("system_calls;syscall")), 500U)
      << heaviest(event.by("stack"));
  const ReportEvent forks = sample("-e sched:sched_process_fork sh -c 'true & wait'");
  // The guest's shell is static and stripped.
  EXPECT_EQ(forks.with_stack("sh+*;kernel_clone_[[]k]*"), 1U) << heaviest(forks.by("stack"));
}

TEST_P(ForeignGuest, CountsAreExact) {
  // How often the loader calls munmap depends on where a library lands.
  const Outcome outcome = shell(
      "linux64 -R bpfsamp stat -e raw_syscalls:sys_enter --by comm --format json sh -c "
      "'workload syscalls 500; cp $(which workload) more; ./more syscalls 700'");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const Tally calls = parse_report(outcome.out).at(0).totals_by("comm");
  EXPECT_EQ(calls.at("more") - calls.at("workload"), 200U);
}

std::string breakpoint_on(const std::string& path, const std::string& symbol) {
  return "-e mem:0x" +
         shell(fmt::format("nm {} | awk '$3 == \"{}\" {{printf $1}}'", path, symbol)).out;
}

TEST_P(ForeignGuest, BreakpointsAreExact) {
  const std::string path = path_of("workload");
  EXPECT_EQ(sample(breakpoint_on(path, "watched") + "/8:w --by sym workload writes 50")
                .by("sym")["writes"],
            50U);
  const std::string on_calls = breakpoint_on(path, "probe") + ":x --by sym workload ramp 50";
  if (platform().is_arm) {
    EXPECT_EQ(sample(on_calls).by("sym"), (Tally{{"probe", 50}}));
  } else {
    EXPECT_THAT(shell("bpfsamp run " + on_calls).err, HasSubstr("use uprobe:"));
  }
}

TEST_P(ForeignGuest, PageFaultsAreExactToThePage) {
  const ReportEvent event =
      sample(fmt::format("-e page-faults {} --by addr,page,stack workload faults 700", kInRegion));
  Tally addresses;
  Tally pages;
  for (uint64_t i = 0; i < 700; ++i) {
    pages[fmt::format("{:#x}", 0x200000000000 + (i * platform().page_size))] = 1;
    addresses[fmt::format("{:#x}", 0x200000000008 + (i * platform().page_size))] = 1;
  }
  EXPECT_EQ(event.by("addr"), addresses);
  EXPECT_EQ(event.by("page"), pages);
  EXPECT_EQ(event.with_stack(from_main("touch_pages")), 700U) << heaviest(event.by("stack"));
}

TEST_P(ForeignGuest, PagesAndCacheLinesHaveTheirOwnSize) {
  const ReportEvent event =
      sample("-e page-faults --filter 'addr != 0' --by addr,page,cacheline workload faults 1");
  ASSERT_GT(event.rows.size(), 5U);
  const uint64_t line = platform().is_arm ? 64 : 128;
  for (const ReportRow& row : event.rows) {
    const uint64_t address = std::stoull(row.key.at("addr"), nullptr, 16);
    EXPECT_EQ(row.key.at("page"), fmt::format("{:#x}", address & -platform().page_size));
    EXPECT_EQ(row.key.at("cacheline"), fmt::format("{:#x}", address & -line));
  }
}

TEST_P(ForeignGuest, RefusesWhatOnlyX86Has) {
  for (const char* field : {"'xmm0.u64[0]'", "reg.ax"}) {
    const Outcome outcome = shell(fmt::format("bpfsamp run --by {} -- echo ran", field));
    EXPECT_EQ(outcome.status, 2) << outcome.err;
    EXPECT_EQ(outcome.out, "");
  }
}

TEST_P(ForeignGuest, ListsTheEventsOfItsCpu) {
  // Neither is in sysfs.
  const std::string name = platform().is_arm ? "l1d_cache_refill_rd" : "pm_run_cyc_smt4_mode";
  EXPECT_THAT(output("bpfsamp list"), HasSubstr(name));
  EXPECT_THAT(output("bpfsamp resolve " + name), HasSubstr(platform().is_arm ? "0x42" : "0x2006c"));
}

TEST_P(ForeignGuest, DoctorFindsThePmu) {
  EXPECT_THAT(output("bpfsamp doctor"), HasSubstr(platform().is_arm ? "armv8_pmuv3" : "cpu"));
}

}  // namespace
}  // namespace bpfsamp::test
