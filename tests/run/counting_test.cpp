#include "run/fixture.h"

namespace bpfsamp::test {
namespace {

using Counting = Sampling;

const char* const kInRegion = "addr >= 0x200000000000 && addr < 0x300000000000";

TEST_F(Counting, PageFaultsBySymbolAreExact) {
  const ReportEvent event = sample(
      {"-e", "page-faults", "--filter", kInRegion, "--by", "sym", workload(), "faults", "7001"});
  EXPECT_EQ(event.by("sym"), (Tally{{"touch_pages", 7001}}));
  EXPECT_GT(event.filtered, 0U);
  EXPECT_EQ(event.lost, 0U);
}

TEST_F(Counting, PageFaultsByAddressAreExact) {
  const ReportEvent event = sample({"-e", "page-faults", "--filter", kInRegion, "--by",
                                    "addr,cacheline,page", workload(), "faults", "5000"});
  Tally addresses;
  Tally pages;
  for (uint64_t i = 0; i < 5000; ++i) {
    pages[fmt::format("{:#x}", 0x200000000000 + i * getpagesize())] = 1;
    addresses[fmt::format("{:#x}", 0x200000000008 + i * getpagesize())] = 1;
  }
  EXPECT_EQ(event.by("addr"), addresses);
  EXPECT_EQ(event.by("page"), pages);
  EXPECT_EQ(event.by("cacheline"), pages);
}

TEST_F(Counting, TotalMakesUpForThePeriod) {
  const ReportEvent event = sample({"-e", "page-faults", "-c", "10", "--filter", kInRegion, "--by",
                                    "sym", workload(), "faults", "20000"});
  ASSERT_EQ(event.rows.size(), 1U);
  EXPECT_NEAR(event.rows[0].samples, 2000, 2);
  EXPECT_NEAR(event.rows[0].total, 20000, 20);
}

TEST_F(Counting, BreakpointGivesExactArguments) {
  const ReportEvent event =
      sample({"-e", probe_event(), "--by", "reg.di,arg0", workload(), "arguments", "1000"});
  const Tally expected{{"0x2a", 1000}, {"0xfedcba9876543210", 2000}, {"0xffffffffffffffff", 3000}};
  EXPECT_EQ(event.by("reg.di"), expected);
  EXPECT_EQ(event.by("arg0"), expected);
}

TEST_F(Counting, ArgumentsAreThoseOfASystemCallOrAreRefused) {
  EXPECT_EQ(sample({"-e", "syscalls:sys_enter_pwrite64", "--by", "unsigned(arg3)", workload(),
                    "write-at", "7777"})
                .by("unsigned(arg3)"),
            (Tally{{"7777", 1}}));
  for (const char* event : {"sched:sched_switch", "cpu-clock", "page-faults"}) {
    const Outcome outcome = run_bpfsamp({"run", "-e", event, "--by", "arg1", "true"});
    EXPECT_EQ(outcome.status, 2) << event;
    EXPECT_THAT(outcome.err, HasSubstr("has no 'arg1'"));
  }
}

TEST_F(Counting, WatchpointNamesTheVariable) {
  const ReportEvent event =
      sample({"-e", "mem:" + address_of("watched") + "/8:w", "--filter", "mode == 'user'", "--by",
              "data_sym,sym", workload(), "writes", "300"});
  EXPECT_EQ(event.by("data_sym")["watched"], 300U);
  EXPECT_EQ(event.by("sym")["writes"], 300U);
}

TEST_F(Counting, RepeatedKeysStayInTheKernel) {
  const ReportEvent event =
      sample({"-e", probe_event(), "--by", "arg0", workload(), "arguments", "5000"});
  EXPECT_EQ(event.counted, 30000U);
  EXPECT_LE(event.details.at("ring_records"), 3 * sysconf(_SC_NPROCESSORS_CONF));
}

TEST_F(Counting, NamesWorkInFilters) {
  for (const auto& [filter, expected] : Tally{{"sym == 'touch_pages'", 3000},
                                              {"sym ~ 'touch_*' && dso == 'workload'", 3000},
                                              {"comm == 'workload' && sym != 'main'", 3000},
                                              {"dso ~ 'libc*' || comm == 'other'", 0}}) {
    const ReportEvent event =
        sample({"-e", "page-faults", "--filter", filter, "--filter", kInRegion, "--by", "sym", "-g",
                workload(), "faults", "3000"});
    EXPECT_EQ(event.counted, expected) << filter;
    EXPECT_EQ(event.with_stack("_start;*;main;touch_pages"), expected) << filter;
  }
}

TEST_F(Counting, HistogramIsExactWhereItPromisesAndCloseElsewhere) {
  // Plain; with every slot evicted all the time; decided in userspace; unwound in userspace.
  for (const Arguments& variant :
       {Arguments{}, {"--table-slots", "2"}, {"--filter", "sym == 'probe'"}, {"-g"}}) {
    const ReportEvent event =
        sample(variant + Arguments{"-e", probe_event(), "--by", "sym", "--hist", "arg0", workload(),
                                   "ramp", "10000"});
    ASSERT_EQ(event.rows.size(), 1U) << event.text;
    const auto& hist = event.rows[0].hist;
    EXPECT_EQ(hist.at("count"), 10000);
    EXPECT_EQ(hist.at("sum"), 50005000);
    EXPECT_EQ(hist.at("min"), 1);
    EXPECT_EQ(hist.at("max"), 10000);
    for (const int percent : {50, 90, 99}) {
      EXPECT_NEAR(hist.at(fmt::format("p{}", percent)), percent * 100, percent * 7);
    }
  }
}

TEST_F(Counting, SignedHistogram) {
  const auto hist = sample({"-e", probe_event(), "--by", "comm", "--hist", "signed(arg0 - 101)",
                            workload(), "ramp", "150"})
                        .rows.at(0)
                        .hist;
  EXPECT_EQ(hist.at("min"), -100);
  EXPECT_EQ(hist.at("max"), 49);
  EXPECT_EQ(hist.at("sum"), -3825);
}

TEST_F(Counting, TwentyThousandStacksAreNeitherLostNorMixed) {
  const ReportEvent event =
      sample({"-e", probe_event(), "--by", "arg0,stack", workload(), "stacks", "20000"});
  EXPECT_EQ(event.lost, 0U) << event.text;
  ASSERT_EQ(event.rows.size(), 20000U);
  for (const ReportRow& row : event.rows) {
    const uint64_t path = parse_number(row.key.at("arg0")).value();
    std::string expected = ";main;distinct_stacks;zero";
    for (int bit = 0; bit < 15; ++bit) expected += (path >> bit & 1) != 0 ? ";one" : ";zero";
    ASSERT_THAT(row.key.at("stack"), testing::EndsWith(expected + ";probe"));
    ASSERT_EQ(row.stack.front(), "_start");
    ASSERT_EQ(row.samples, 1U);
  }
}

TEST_F(Counting, StacksThatStartAlikeAreNotTakenForEachOther) {
  // With a tiny table, the keys of stacks that are known are new again and again.
  for (const char* slots : {"1024", "2"}) {
    const ReportEvent event = sample({"-e", probe_event(), "--by", "arg0,stack", "--table-slots",
                                      slots, workload(), "twins", "20000"});
    Tally found;
    for (const ReportRow& row : event.rows)
      found[row.key.at("arg0") + row.key.at("stack").substr(row.key.at("stack").find(";main"))] +=
          row.samples;
    EXPECT_EQ(found, (Tally{{"0x1;main;twins;left_twin;common;probe", 14000},
                            {"0x2;main;twins;right_twin;common;probe", 6000}}));
  }
}

TEST_F(Counting, HeavyRowsSurviveTinyTables) {
  const ReportEvent event =
      sample({"-e", probe_event(), "--by", "arg0", "--table-slots", "8", "--ring-kib", "8192",
              "--max-keys", "10", workload(), "heavy", "20000"});
  EXPECT_EQ(event.counted, 80000U);
  EXPECT_LE(event.rows.size(), 11U);
  Tally counts = event.by("arg0");
  EXPECT_EQ(counts["0x7"], 40000U);
  EXPECT_EQ(counts["0x9"], 20000U);
  EXPECT_GT(counts["[other]"], 0U);
}

TEST_F(Counting, DeepStacksAreWholeUpToTheLimit) {
  const auto stack_at = [](const char* depth) {
    return sample({"-e", probe_event(), "--by", "stack", workload(), "recurse", depth})
        .rows.at(0)
        .stack;
  };
  const auto whole = stack_at("1000");
  EXPECT_EQ(whole.front(), "_start");
  EXPECT_EQ(std::count(whole.begin(), whole.end(), "recurse"), 1000);
  EXPECT_EQ(stack_at("1500").front(), "[truncated]");
}

TEST_F(Counting, ClockTotalIsTheTimeSpent) {
  const ReportEvent event = sample({"-e", "cpu-clock", "--by", "comm", workload(), "spin", "500"});
  EXPECT_NEAR(event.rows.at(0).total, 500e6, 100e6);
}

TEST_F(Counting, KernelFramesSitOnTheirUserStack) {
  const ReportEvent event =
      sample({"-e", "cpu-clock", "-F", "4999", workload(), "faults", "100000"});
  const uint64_t in_fault = event.with_stack("*handle_mm_fault_\\[k\\]*");
  EXPECT_GT(in_fault, 20U);
  EXPECT_GE(event.with_stack("_start;*;main;touch_pages;*handle_mm_fault_\\[k\\]*"),
            in_fault * 9 / 10);
}

TEST_F(Counting, ModifiersChooseTheMode) {
  const auto events = sample_events({"-e", "cpu-clock:u", "-e", "cpu-clock:k", "--by", "mode",
                                     workload(), "spin", "100", "faults", "100000"});
  EXPECT_EQ(events.at(0).by("mode"), (Tally{{"user", events[0].seen}}));
  EXPECT_EQ(events.at(1).by("mode"), (Tally{{"kernel", events[1].seen}}));
}

TEST_F(Counting, DefaultEventIsNamed) {
  EXPECT_THAT(sample({"true"}).name, testing::AnyOf("cycles", "cpu-clock"));
}

TEST_F(Counting, GroupsAndListsCountEachEvent) {
  const auto events = sample_events({"-e", "{page-faults,minor-faults}," + probe_event(), "--by",
                                     "sym", workload(), "faults", "500", "ramp", "70"});
  ASSERT_EQ(events.size(), 3U);
  EXPECT_THAT(events[0].by("sym")["touch_pages"], AllOf(Ge(500U), Le(502U)));
  EXPECT_EQ(events[1].by("sym")["touch_pages"], events[0].by("sym")["touch_pages"]);
  EXPECT_EQ(events[2].counted, 70U);
}

TEST_F(Counting, TracepointSeesOnlyTheCommand) {
  const Child outsider({workload(), "syscalls", "100000000000"});
  const Arguments call{"-e", "syscalls:sys_enter_getppid", "sh", "-c",
                       workload() + " syscalls 3000; :"};
  const ReportEvent event = sample(call);
  EXPECT_EQ(event.by("comm")["workload"], 3000U);
  EXPECT_EQ(event.with_stack("_start;*;main;system_calls;syscall*"), 3000U);
  EXPECT_NEAR(sample(Arguments{"-c", "10"} + call).counted, 300, sysconf(_SC_NPROCESSORS_CONF));
}

TEST_F(Counting, UprobeCountsEveryThreadAndChild) {
  const ReportEvent event = sample({"-e", "uprobe:" + workload() + ":probe", "--by", "comm,arg1",
                                    "-g", workload(), "threads", "5000", "children", "20"});
  EXPECT_EQ(event.by("comm"), (Tally{{"worker", 20000}, {"workload", 20}})) << event.text;
  EXPECT_EQ(event.by("arg1")["0x1"], 10000U);
  EXPECT_EQ(event.with_stack("*;worker;ramp;probe"), 20000U);
}

}  // namespace
}  // namespace bpfsamp::test
