// Fields and filters against programs whose true answers are known.
#include "base/arch.h"
#include "run/fixture.h"

namespace bpfsamp::test {
namespace {

class Answers : public Sampling {
 protected:
  static std::string places() { return build_path("tests/run/places"); }
};

TEST_F(Answers, DataIsNamedByWhatWasThereAtTheTime) {
  const ReportEvent event = sample(
      {"-e", "page-faults", "--filter", "sym == 'touch'", "--by", "data_sym", places(), "memory"});
  Tally names = event.by("data_sym");
  for (const char* name : {"[heap]", "[anon]", "/memfd:first", "/memfd:second", "/memfd:moved"})
    EXPECT_EQ(names[name], 20U) << name;
}

TEST_F(Answers, AFaultAtZeroHasAnAddress) {
  EXPECT_EQ(
      sample({"-e", "page-faults", "--filter", "addr < 4096", "--by", "addr", places(), "null"})
          .by("addr"),
      (Tally{{"0x0", 1}}));
}

TEST_F(Answers, ADataBreakpointNamesTheInstructionThatMadeTheAccess) {
  const std::string address(
      trim(shell("nm " + places() + " | awk '$3 == \"watched\" {print $1}'").out));
  const ReportEvent event = sample(
      {"-e", "mem:0x" + address + "/8:w", "--filter", "sym == 'writer'", places(), "writes"});
  EXPECT_EQ(event.with_stack("*;main;writes;writer*"), 100U) << event.text;
}

TEST_F(Answers, ASystemCallIsWhereTheProgramMadeIt) {
  const ReportEvent event =
      sample({"-e", "syscalls:sys_enter_getppid:u", "--by", "sym", places(), "calls"});
  EXPECT_EQ(event.by("sym"), (Tally{{"getppid", 100}}));
  EXPECT_THAT(run_bpfsamp({"run", "-e", "sched:sched_switch:u", "true"}).err,
              HasSubstr("would never fire"));
}

TEST_F(Answers, A32BitSystemCallHasItsOwnArguments) {
  const std::string source = folder.write(
      "a.s",
      ".globl _start; _start: mov $1, %eax; mov $0, %ebx; mov $7, %ecx; mov $9, %ebp; int $0x80");
  if (shell(fmt::format("gcc -m32 -static -nostdlib {0} -o {1} && {1}", source, folder / "a"))
          .status != 0)
    GTEST_SKIP() << "needs i386";
  EXPECT_EQ(sample({"-e", "raw_syscalls:sys_enter", "--filter",
                    "arg0 == 0 && arg1 == 7 && arg5 == 9", folder / "a"})
                .counted,
            1U);
}

TEST_F(Answers, AContextSwitchHasTheRegistersOfTheProgram) {
  if (kHostArch != Arch::kX86) GTEST_SKIP() << "the register is x86-64's";
  // During a system call, ax holds -ENOSYS.
  EXPECT_GE(sample({"-e", "cs", "--filter", "signed(reg.ax) == -38", places(), "calls"}).counted,
            1U);
}

TEST_F(Answers, NamesMayBeTypedInAnyCase) {
  const ReportEvent event = sample(
      {"-e", probe_event(), "--by", "STACK,Stack,Log2(ARG0 & 0xF0)", workload(), "ramp", "10"});
  EXPECT_EQ(event.with_stack("_start;*;main;ramp;probe"), 10U);
  EXPECT_EQ(event.by("log2(arg0 & 0xF0)"), (Tally{{"0", 10}}));
}

TEST_F(Answers, FiltersTakeNamesAsToolsShowThem) {
  const auto count = [](const std::string& filter) {
    return sample({"-e", "page-faults", "--filter", filter, "--by", "comm", "xz", "-k", "--stdout",
                   "/etc/passwd"})
        .counted;
  };
  const std::string path(trim(shell("ldd $(which xz) | awk '/liblzma/ {print $3}'").out));
  EXPECT_GT(count("dso == '" + path + "'"), 0U);
  EXPECT_GT(count("dso == 'liblzma.so.5'"), 0U);
  EXPECT_EQ(count("dso == 'liblzma' || dso == 'liblzma.so.55'"), 0U);
  EXPECT_EQ(count("pod != '[none]'"), 0U);
}

}  // namespace
}  // namespace bpfsamp::test
