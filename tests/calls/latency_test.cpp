// duration and retval on a uprobe.
#include "base/arch.h"
#include "calls/fixture.h"
#include "events/uprobe.h"

namespace bpfsamp::test {
namespace {

TEST_F(Calls, EachHasItsArgumentsResultAndDurationInAnyThread) {
  const ReportEvent event =
      record({"-e", uprobe("lookup"), "--by", "retval,arg0 % 4,stack", "--hist", "duration"},
             {callee(), "threads"});
  EXPECT_EQ(event.by("retval"), (Tally{{"-2", 40}, {"1", 40}, {"2", 40}, {"3", 40}}));
  EXPECT_EQ(event.with_stack("*;*;*;lookup"), 160U);
  EXPECT_EQ(event.with_stack("*truncated*"), 0U);
  std::map<std::string, long double> shortest;
  for (const ReportRow& row : event.rows) shortest[row.key.at("arg0 % 4")] = row.hist.at("min");
  EXPECT_GE(shortest["0x1"], 2e6) << "it sleeps for 2 ms";
  EXPECT_LT(shortest["0x2"], shortest["0x1"]);
}

TEST_F(Calls, RecursiveOnesAreToldApart) {
  const ReportEvent event = record({"-e", uprobe("depth"), "--filter", "retval == arg0", "--by",
                                    "retval", "--weight", "duration"},
                                   {callee(), "recursion"});
  ASSERT_EQ(event.counted, 300U);
  Tally durations = event.totals_by("retval");
  for (int i = 1; i < 300; ++i)
    ASSERT_GT(durations[std::to_string(i)], durations[std::to_string(i - 1)]);
}

TEST_F(Calls, ThoseThatNeverReturnAreLostAndHarmNobody) {
  for (const char* name : {"thrower", "jumper"}) {
    const ReportEvent event = record({"-e", uprobe(name), "--by", "retval"}, {callee(), "exits"});
    EXPECT_EQ(event.by("retval"), (Tally{{"7", 10}})) << name;
    EXPECT_THAT(event.text, HasSubstr(R"("return_not_seen":10)")) << name;
  }
  const ReportEvent event = record({"-e", uprobe("leaver"), "--by", "retval"}, {callee(), "exits"});
  EXPECT_EQ(event.seen, 1U);
  EXPECT_EQ(event.lost, 1U);
}

TEST_F(Calls, ATailCallAndAnEmptyFunctionReturnToo) {
  const ReportEvent tail =
      record({"-e", uprobe("tail_caller"), "--by", "retval"}, {callee(), "exits"});
  EXPECT_EQ(tail.by("retval"), (Tally{{"15", 20}}));
  EXPECT_EQ(tail.seen, 20U);
  EXPECT_EQ(record({"-e", uprobe("empty"), "--hist", "duration"}, {callee(), "exits"}).counted,
            20U);
}

TEST_F(Calls, GoroutinesMayMoveTheirStacks) {
  if (!has_program("go")) GTEST_SKIP() << "needs Go";
  const std::string program = folder / "growing";
  ASSERT_EQ(shell(fmt::format("HOME={} go build -o {} {}", folder.path(), program,
                              source_path("tests/calls/programs/growing.go")))
                .status,
            0);
  const ReportEvent event = record({"-e", "uprobe:" + program + ":main.descend", "--filter",
                                    "retval == arg0 && duration >= 20ms"},
                                   {program});
  EXPECT_EQ(event.counted, 600U);
  EXPECT_EQ(event.seen, 600U);
}

TEST_F(Calls, AnotherToolsReturnProbeCutsNoStackAndHidesNoReturn) {
  if (kHostArch != Arch::kX86) GTEST_SKIP() << "needs x86-64";
  const uint64_t offset = must(events::find_uprobe_target(callee() + ":middle")).offsets.at(0);
  const Arguments command{build_path("tests/calls/return_prober"), fmt::format("{:x}", offset),
                          callee(), "nested"};
  EXPECT_EQ(record({"-e", "syscalls", "--by", "stack"}, command)
                .with_stack("_start;*;main;middle;inner;getppid"),
            50U);
  const ReportEvent calls = record({"-e", uprobe("middle"), "--by", "duration > 0,stack"}, command);
  EXPECT_EQ(calls.with_stack("_start;*;main;middle"), 1U) << calls.text;
}

TEST_F(Calls, CodeThatHoldsDataIsNotProbed) {
  if (kHostArch != Arch::kX86 || !has_program("gcc")) GTEST_SKIP() << "needs x86-64's gcc";
  const std::string source = folder.write("a.s", R"(
      .globl main, bare
      .type main, @function
main: .cfi_startproc; jmp 1f; .byte 0xc3, 0xb8; 1: xor %eax, %eax; nop; nop; ret; .cfi_endproc
      .type bare, @function
bare: ret)");
  ASSERT_EQ(run({"gcc", source, "-o", folder / "a"}).status, 0);
  for (const char* name : {":main", ":bare"}) {
    EXPECT_THAT(
        run_bpfsamp({"run", "-e", "uprobe:" + folder / "a" + name, "--by", "retval", "true"}).err,
        HasSubstr("cannot be found safely"));
  }
}

}  // namespace
}  // namespace bpfsamp::test
