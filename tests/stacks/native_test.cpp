// Native code that has no tables, or wrong ones, or is not where its file was mapped.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "base/arch.h"
#include "stacks/stack_checks.h"
#include "support/hidden_tables.h"
#include "support/libraries.h"
#include "support/paths.h"

namespace bpfsamp::test {
namespace {

void expect_in_kernel(const ReportEvent& event, uint64_t percent) {
  EXPECT_LE(event.details.at("unwound_in_userspace") * 100, event.counted * percent) << event.text;
}

class Libraries : public testing::TestWithParam<LibraryProgram> {};

TEST_P(Libraries, HaveWholeStacks) {
  SKIP_UNLESS_SAMPLING();
  const TempDir dir;
  if (!GetParam().build(dir / "a"))
    GTEST_SKIP() << "needs " << GetParam().compiler << ' ' << GetParam().flags;
  const ReportEvent event = sample_stacks({"env", "OPENBLAS_NUM_THREADS=1", dir / "a", "700"});
  expect_stacks(event, "*", "[![]*", 0.98);
  EXPECT_GE(event.with_stack("_start;*main;work*") * 100, event.counted * 95)
      << heaviest(event.by("stack"));
}

INSTANTIATE_TEST_SUITE_P(, Libraries, testing::ValuesIn(library_programs()),
                         testing::PrintToStringParamName());

TEST(BusyBox, HasWholeStacks) {
  SKIP_UNLESS_SAMPLING();
  if (kHostArch != Arch::kX86 || !has_program("busybox")) GTEST_SKIP() << "needs busybox on x86-64";
  const ReportEvent event = sample_stacks({"busybox", "sh", "-c", R"(
    busybox awk 'BEGIN { for (i = 0; i < 200000; i++) a[i % 999] = sprintf("%x", i) }'
    busybox seq 100000 | busybox sort -r | busybox sed s/1/2/g | busybox gzip >/dev/null)"});
  expect_stacks(event, "*", "[![]*", 0.98);
}

class Layouts : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_UNLESS_SAMPLING();
    if (kHostArch != Arch::kX86) GTEST_SKIP() << "the assembly is for x86-64";
    must_run(fmt::format("gcc -O1 -fno-toplevel-reorder {} -o {}",
                         source_path("tests/stacks/programs/layouts.c"), program_));
  }

  void expect_step(const std::string& step, const std::string& leaf, const std::string& callers) {
    const ReportEvent event = sample_stacks({program_, step});
    expect_stacks(event, "*;" + leaf, fmt::format("_start;*;main;{}{}", callers, leaf), 0.9);
    expect_in_kernel(event, 25);
  }

  TempDir dir_;
  const std::string program_ = dir_ / "layouts";
};

TEST_F(Layouts, AssemblyThatRealignsItsStack) {
  expect_step("assembly", "uses_fp", "stores_sp;keeps_sp_in_bx;");
}
TEST_F(Layouts, ATableThatSaysNothing) { expect_step("empty_table", "has_empty_table", ""); }
TEST_F(Layouts, ATableThatLeadsNowhere) { expect_step("wrong_table", "has_wrong_table", ""); }
TEST_F(Layouts, AFrameThatHangsOnAScratchRegister) {
  expect_step("scratch", "leaves_ax", "keeps_sp_in_ax;");
}
TEST_F(Layouts, TextMovedByMmap) { expect_step("map", "moved_leaf", "moved_caller;"); }
TEST_F(Layouts, TextMovedByMremap) { expect_step("remap", "moved_leaf", "moved_caller;"); }
TEST_F(Layouts, GeneratedCodeWithoutAFramePointer) {
  expect_step("generated", "leaves_ax", "through_generated_code;\\[jit\\];");
}

TEST_F(Layouts, TextMovedBeforeSamplingBegan) {
  for (const char* step : {"map", "remap"}) {
    const Child child({program_, step, "forever"});
    ASSERT_TRUE(eventually([&] { return child.out() == "ready\n"; }));
    const ReportEvent event = sample_stacks({"-p", std::to_string(child.pid()), "-d", "500ms"});
    expect_stacks(event, "*", "_start;*;main*");
    EXPECT_GT(event.with_stack("*;main;moved_caller;moved_leaf") * 10, event.counted * 9);
    expect_in_kernel(event, 25);
  }
}

TEST_F(Layouts, AnAddressThatFollowsNoCallIsNoCaller) {
  const ReportEvent event = sample_stacks({program_, "made_up"});
  EXPECT_GT(event.with_stack("*is_jumped_to"), 100U);
  EXPECT_EQ(event.with_stack("*is_jumped_to"), event.with_stack("\\[truncated\\];is_jumped_to"));
}

TEST_F(Layouts, RandomBytesEndInACutStack) {
  const ReportEvent event = sample_stacks({program_, "random"});
  EXPECT_GT(event.with_stack("*\\[jit\\]"), 100U);
  EXPECT_EQ(event.with_stack("*\\[jit\\]"), event.with_stack("\\[truncated\\];\\[jit\\]"));
  expect_in_kernel(event, 25);
}

TEST_F(Layouts, NamelessCodeWithoutTablesIsGroupedByFunction) {
  must_run("strip " + program_);
  copy_without_tables(program_, program_);
  const ReportEvent event = sample(
      {"-e", "cpu-clock:u", "--filter", "dso == 'layouts'", "--by", "sym,ip", program_, "remap"});
  const Tally functions = event.by("sym");
  const auto hottest = *std::ranges::max_element(functions, {}, &Tally::value_type::second);
  EXPECT_GT(hottest.second * 100, event.counted * 98) << heaviest(functions);
  EXPECT_THAT(hottest.first, testing::MatchesRegex("layouts\\+0x.*000"));  // It starts a page.
}

TEST(LazyBinding, StaysInTheKernel) {
  SKIP_UNLESS_SAMPLING();
  if (kHostArch != Arch::kX86) GTEST_SKIP() << "only x86-64's loader realigns its stack";
  const TempDir dir;
  must_run(fmt::format("gcc -O1 -Wl,-z,lazy {} -o {}", dir.write("a.c", R"(
    #include <sys/wait.h>
    #include <unistd.h>
    int main(void) {
      for (int i = 0; i < 3000; ++i) {
        if (fork() == 0) _exit(getppid() == 0);
        wait(0);
      }
    })"),
                       dir / "a"));
  const ReportEvent event = sample({"-e", "page-faults", dir / "a"});
  expect_stacks(event, "*_dl_fixup*", "_start;*;main;_dl_runtime_resolve*");
  EXPECT_LT(event.details.at("unwound_in_userspace") * 2, event.with_stack("*_dl_fixup*"))
      << event.text;
}

TEST(PerfTrampolines, OfPythonAreWalkedThrough) {
  SKIP_UNLESS_SAMPLING();
  if (kHostArch != Arch::kX86 ||
      shell("python3 -c 'import sys; sys.activate_stack_trampoline(\"perf\")'").status != 0)
    GTEST_SKIP() << "needs Python 3.12 or later on x86-64";
  const ReportEvent event = sample_stacks({"python3", "-X", "perf", "-c", R"(
import time
def inner(): return sum(i for i in range(999))
def outer():
    while time.process_time() < 0.6: inner()
outer())"});
  expect_stacks(event, "*py::inner*", "_start;*py::outer*py::inner*", 0.95);
}

}  // namespace
}  // namespace bpfsamp::test
