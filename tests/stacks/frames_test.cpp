// Each kind of frame and stack, in programs without frame pointers.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "base/arch.h"
#include "stacks/stack_checks.h"
#include "support/paths.h"

namespace bpfsamp::test {
namespace {

// Before userspace has taught the way, a sample has only so many bytes of its stack.
constexpr double kShareBeyondTheCopy = 0.5;

class Frames : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_UNLESS_SAMPLING();
    build_scenarios(program_);
  }
  ReportEvent sample_scenario(const std::string& name, const Arguments& rest = {}) {
    Arguments command{"--", program_, name, "300"};
    command.insert(command.end(), rest.begin(), rest.end());
    return sample_stacks(command);
  }

  TempDir dir_;
  std::string program_ = dir_ / "scenarios";
};

class X86Frames : public Frames {
 protected:
  void SetUp() override {
    if (kHostArch != Arch::kX86) GTEST_SKIP() << "the machine code is for x86-64";
    Frames::SetUp();
  }
};

TEST_F(Frames, CallThatNeverReturns) {
  expect_stacks(sample_scenario("ends_in_call"), "*;spin",
                "_start;*;main;ends_in_call;never_returns;spin");
}

TEST_F(Frames, SignalHandler) {
  expect_stacks(sample_scenario("in_signal"), "*;spin",
                "_start;*;main;in_signal;faults_at_once;*;handler;spin");
}

TEST_F(Frames, SignalHandlerOnItsOwnStack) {
  expect_stacks(sample_scenario("on_signal_stack"), "*;spin",
                "_start;*;main;on_signal_stack;in_signal;faults_at_once;*;handler;spin",
                kShareBeyondTheCopy);
}

TEST_F(Frames, Vdso) {
  const ReportEvent event = sample({"-e", "cpu-clock:u", "-F", "1999", "--by", "stack", "--filter",
                                    "dso ~ \"*vdso*\"", "--", program_, "in_vdso", "300"});
  expect_stacks(event, "*", "_start;*;main;in_vdso;*clock_gettime*");
}

TEST_F(Frames, NineHundredDeep) {
  std::string chain;
  for (int i = 0; i < 900; ++i) chain += "recurse;";
  expect_stacks(sample_scenario("deep", {"900"}), "*;spin", "_start;*;main;deep;" + chain + "spin");
}

TEST_F(Frames, PastTheDepthLimitTheInnermostStay) {
  const ReportEvent event = sample_scenario("deep", {"5000"});
  expect_stacks(event, "*;spin", "[[]truncated];recurse;*;recurse;spin", 1);
  EXPECT_NE(event.text.find("deep"), std::string::npos) << event.text;
}

TEST_F(Frames, OfAMegabyteEach) {
  expect_stacks(sample_scenario("huge"), "*;spin",
                "_start;*;main;huge;huge_frame;huge_frame;huge_frame;spin", kShareBeyondTheCopy);
}

TEST_F(Frames, BeyondUntouchedPagesFromTheFirstSample) {
  expect_stacks(sample_scenario("sparse"), "*;spin", "_start;*;main;sparse;spin", 1);
}

TEST_F(Frames, BeyondHalfAMegabyteFromTheFirstSample) {
  expect_stacks(sample_scenario("dense"), "*;spin", "_start;*;main;dense;plain;*spin", 1);
}

TEST_F(Frames, CutStacksAreToldEvenWhenTheResultGoesToAFile) {
  const Outcome outcome = run_bpfsamp(
      {"run", "-e", "cpu-clock", "-o", dir_ / "out.json", program_, "deep", "300", "1500"});
  EXPECT_THAT(outcome.err, testing::ContainsRegex("warning.*with a cut stack.*too deep"));
}

TEST_F(Frames, Realigned) {
  expect_stacks(sample_scenario("realigned"), "*;spin", "_start;*;main;realigned;spin");
}

TEST_F(Frames, OfAThread) {
  expect_stacks(sample_scenario("in_thread"), "*;spin", "[!m[]*;worker;plain;spin");
}

TEST_F(Frames, OfACoroutineOnTheHeap) {
  expect_stacks(sample_scenario("on_heap_stack"), "*;spin", "[!m[]*;plain;spin");
}

TEST_F(Frames, OfLazyBinding) {
  const ReportEvent event =
      sample_stacks({"--", "env", "LD_BIND_NOT=1", program_, "binds_lazily", "300"});
  expect_stacks(event, "*", "[![]*");
  EXPECT_GT(event.with_stack("_start;*;main;binds_lazily;*_dl_*") +
                event.with_stack("_start;*;main;binds_lazily;ld-*;ld-*"),
            20U);
}

TEST_F(Frames, KernelFramesStayWithTheirOwnUserFrames) {
  const ReportEvent event = sample(
      {"-e", "cpu-clock", "-F", "4999", "--by", "stack", "--", program_, "in_kernel", "500"});
  expect_stacks(event, "*;syscall;*_[[]k]", "_start;*;main;in_kernel;calls_get*;syscall;*");
  EXPECT_GT(event.with_stack("*calls_getppid;*sys_getppid*"), 0U);
  EXPECT_EQ(event.with_stack("*calls_getppid;*sys_getuid*"), 0U);
  EXPECT_EQ(event.with_stack("*calls_getuid;*sys_getppid*"), 0U);
}

TEST_F(Frames, OfLibrariesThatTakeTurnsAtOneAddress) {
  const ReportEvent event = sample_scenario(
      "reloads", {build_scenarios(dir_ / "a.so", "-shared -fPIC -DSPIN=spin_a -DFRAME_BYTES=24"),
                  build_scenarios(dir_ / "b.so", "-shared -fPIC -DSPIN=spin_b -DFRAME_BYTES=88")});
  expect_stacks(event, "*;spin_?", "_start;*;main;reloads;spin_?");
  EXPECT_GT(event.with_stack("*;spin_a"), event.counted / 4);
  EXPECT_GT(event.with_stack("*;spin_b"), event.counted / 4);
}

TEST_F(X86Frames, OfGeneratedCodeWithAFramePointer) {
  expect_stacks(sample_scenario("generated"), "*;spin", "_start;*;main;generated;*jit*;spin");
}

TEST_F(X86Frames, WhoseCallersSpIsStoredOnTheStack) {
  const ReportEvent event = sample_scenario("stored_sp");
  expect_stacks(event, "*;spin", "_start;*;main;stored_sp;call_with_stored_sp;plain;spin");
}

TEST_F(X86Frames, WithoutTablesAreNotMisledByWhatLooksLikeAFramePointer) {
  const ReportEvent event = sample_scenario("no_tables");
  expect_stacks(event, "*;spin", "_start;*;main;no_tables;call_without_tables;plain;spin");
  EXPECT_EQ(event.with_stack("*deep*"), 0U);
}

TEST(GoFrames, FollowFramePointersEvenFromAFramelessLeaf) {
  SKIP_UNLESS_SAMPLING();
  if (!has_program("go")) GTEST_SKIP() << "needs Go";
  const TempDir dir;
  must_run(fmt::format("HOME={} go build -ldflags='-s -w' -o {} {}", dir.path(), dir / "goroutines",
                       source_path("tests/stacks/programs/goroutines.go")));
  expect_stacks(sample_stacks({"--", dir / "goroutines"}), "*;main.leaf",
                "runtime.goexit*;main.work;main.middle;main.leaf");
}

TEST(GoFrames, ShowTheFunctionWhoseStackGrows) {
  SKIP_UNLESS_SAMPLING();
  if (kHostArch != Arch::kX86 || !has_program("go")) GTEST_SKIP() << "needs Go on x86-64";
  const TempDir dir;
  must_run(
      fmt::format("HOME={} go build -o {} {}", dir.path(), dir / "growing", dir.write("a.go", R"(
    package main
    import "time"
    func dive(n int) byte {
      var pad [200]byte
      if pad[n%200] = byte(n); n > 0 { pad[0] = dive(n - 1) }
      return pad[n%7]
    }
    func main() {
      done := make(chan byte)
      for end := time.Now().Add(700 * time.Millisecond); time.Now().Before(end); <-done {
        go func() { done <- dive(100) }()
      }
    })")));
  expect_stacks(sample_stacks({dir / "growing"}), "*;runtime.copystack*",
                "runtime.goexit*;main.main.func1;main.dive;*runtime.morestack*;runtime.newstack;*",
                0.95);
}

}  // namespace
}  // namespace bpfsamp::test
