// args.NAME, strings, static probes and weights.
#include "base/arch.h"
#include "calls/fixture.h"

namespace bpfsamp::test {
namespace {

TEST_F(Calls, ATracepointsFieldsHaveTheirSignsAndStrings) {
  const std::string file = folder.write("file", "done\n");
  const ReportEvent opens =
      record({"-e", "syscalls:sys_enter_openat", "--filter", "str(args.filename) ~ '*/file'",
              "--by", "args.dfd,str(args.filename)"},
             {"cat", file});
  EXPECT_EQ(opens.by("args.dfd"), (Tally{{"-100", 1}}));
  EXPECT_EQ(opens.by("str(args.filename)"), (Tally{{file, 1}}));

  const ReportEvent execs = record({"-e", "sched:sched_process_exec", "--by", "args.filename"},
                                   {"sh", "-c", "exec " + callee()});
  EXPECT_EQ(execs.by("args.filename")[callee()], 1U);
  const ReportEvent exits = record(
      {"-e", "sched:sched_process_exit", "--filter", "args.comm == 'callee' && args.pid == tid"},
      {callee(), "threads"});
  EXPECT_EQ(exits.counted, 5U);
}

TEST_F(Calls, ListShowsTheFields) {
  EXPECT_THAT(run_bpfsamp({"list", "syscalls:sys_enter_openat"}).out,
              HasSubstr("args.dfd (signed), args.filename (hex)"));
  EXPECT_THAT(run_bpfsamp({"list", "usdt:" + callee()}).out,
              testing::ContainsRegex("callee:shop:order .*arg0 .signed., arg1 .unsigned."));
  EXPECT_THAT(
      run_bpfsamp({"run", "-e", "syscalls:sys_enter_read", "--by", "args.size", "true"}).err,
      HasSubstr("args.fd, args.buf, args.count"));
}

TEST_F(Calls, StringsAreBoundedStayTextAndNeverComeFromTheKernel) {
  const ReportEvent event =
      record({"-e", uprobe("greet"), "--by", "str(arg0)"}, {callee(), "strings"});
  EXPECT_EQ(event.by("str(arg0)"), (Tally{{"ada", 2},
                                          {"grace", 1},
                                          {"\x1b[2J\uFFFD\n", 1},
                                          {std::string(255, 'x') + "...", 1},
                                          {"[none]", 2}}));
  EXPECT_THAT(run_bpfsamp({"report", folder / "out.json"}).out, testing::Not(HasSubstr("\x1b")));
  EXPECT_EQ(record({"-e", uprobe("greet"), "--filter", "str(arg0) != 'ada'"}, {callee(), "strings"})
                .counted,
            3U);
}

TEST_F(Calls, APathIsTheFileBehindTheDescriptor) {
  const std::string file = folder.write("a b/file", "");
  const std::string deep =
      folder.write(std::string(200, 'a') + '/' + std::string(200, 'b') + "/c", "");
  const ReportEvent event = record(
      {"-e", "syscalls:sys_enter_write", "--filter", "args.count == 3", "--by", "path(args.fd)"},
      {"sh", "-c",
       R"(echo ab >"$0"; echo ab >"$1"; echo ab >/dev/null; echo ab | read -r x; echo done)", file,
       deep});
  EXPECT_EQ(
      event.by("path(args.fd)"),
      (Tally{
          {file, 1}, {".../" + std::string(200, 'b') + "/c", 1}, {"/dev/null", 1}, {"pipe", 1}}));
}

TEST_F(Calls, AStaticProbeRaisesItsSemaphoreAndReadsEachPlacesOperands) {
  const ReportEvent event =
      record({"-e", "usdt:" + callee() + ":shop:order", "--by", "arg0,str(arg1),arg2,stack"},
             {callee(), "orders"});
  EXPECT_EQ(event.by("arg0"), (Tally{{"-30", 10}, {"-1", 10}}));
  EXPECT_EQ(event.by("str(arg1)"), (Tally{{"tea", 20}}));
  EXPECT_EQ(event.by("arg2"), (Tally{{"-6", 10}, {"1", 10}}));
  EXPECT_EQ(event.with_stack("_start;*;main;order"), 20U);
}

TEST_F(Calls, AStaticProbeReadsGlobalVariablesWhereverTheProgramIsLoaded) {
  if (kHostArch != Arch::kX86 || !has_program("gcc")) GTEST_SKIP() << "needs x86-64's gcc";
  const std::string source = folder.write("a.c", R"(
      #include <stdio.h>
      #include <sys/sdt.h>
      struct { long first; int second; } stats;
      static short level;
      __attribute__((noipa)) void set(int n) { stats.first = n; stats.second = -n; level = 2 * n; }
      int main(void) { set(7); DTRACE_PROBE3(db, sync, stats.first, stats.second, level); puts("done"); })");
  const auto operands = [&](const std::string& flags) {
    const std::string program = folder / ("a" + flags);
    EXPECT_EQ(shell(fmt::format("gcc -O2 {} {} -o '{}' && readelf -n '{}' | grep stats", flags,
                                source, program, program))
                  .status,
              0);
    const auto key =
        record({"-e", "usdt:" + program + ":db:sync", "--by", "arg0,arg1,arg2"}, {program})
            .rows.at(0)
            .key;
    return key.at("arg0") + ' ' + key.at("arg1") + ' ' + key.at("arg2");
  };
  EXPECT_EQ(operands("-pie"), "7 -7 14");
  EXPECT_EQ(operands("-no-pie"), "7 -7 14");
  EXPECT_EQ(operands("-s -rdynamic"), "7 -7 [none]");
}

TEST_F(Calls, PythonsOwnProbesNameItsImports) {
  const std::string python = "/usr/bin/python3";
  if (run_bpfsamp({"list", "usdt:" + python}).out.find("load__start") == std::string::npos)
    GTEST_SKIP() << "needs a Python with static probes";
  const ReportEvent event =
      record({"-e", "usdt:" + python + ":python:import__find__load__start", "--by", "str(arg0)"},
             {python, "-c", "import colorsys; print('done')"});
  EXPECT_EQ(event.by("str(arg0)")["colorsys"], 1U);
}

TEST_F(Calls, AWeightRanksTheRowsInEveryFormat) {
  const ReportEvent event =
      record({"-e", uprobe("allocate"), "--weight", "arg0", "--by", "stack", "--filter",
              "comm == 'callee'", "-o", folder / "out.folded", "-o", folder / "out.prom"},
             {callee(), "sizes"});
  ASSERT_EQ(event.rows.size(), 2U);
  EXPECT_THAT(event.rows[0].key.at("stack"), HasSubstr("few_large"));
  EXPECT_EQ(event.rows[0].total, 2U << 20);
  EXPECT_EQ(event.rows[1].total, 1600U);
  EXPECT_THAT(must(read_file(folder / "out.prom")), HasSubstr("} 2098752\n"));
}

}  // namespace
}  // namespace bpfsamp::test
