// The tables come from the file that is really mapped, whatever its path leads to.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include "base/arch.h"
#include "stacks/stack_checks.h"
#include "support/cgroup.h"
#include "support/paths.h"

namespace bpfsamp::test {
namespace {

class MappedFiles : public testing::Test {
 protected:
  void SetUp() override { SKIP_UNLESS_SAMPLING(); }

  // Its function is spin_LETTER, with a frame of its own size.
  std::string variant(char letter, const std::string& flags = {}) {
    return build_scenarios(dir_ / std::string(1, letter),
                           fmt::format("-DSPIN=spin_{} -DFRAME_BYTES={} {}", letter,
                                       24 + (32 * (letter - 'a')), flags));
  }
  static void await_ready(const Child& target) {
    ASSERT_TRUE(eventually([&] { return target.out() == "ready\n"; })) << target.err();
  }
  // Lets the waiting target go on, and samples it until it ends.
  ReportEvent attach(const Child& target) {
    return sample_stacks(
        {"-p", std::to_string(target.pid()), "--", "sh", "-c",
         fmt::format("touch {}; while grep -qs . /proc/{}/task/*/maps; do sleep 0.05; done", go_,
                     target.pid())});
  }

  TempDir dir_;
  std::string go_ = dir_ / "go";
};

TEST_F(MappedFiles, ProgramReplacedBeforeSampling) {
  const Child target({variant('a'), "later", "300", go_});
  await_ready(target);
  ASSERT_EQ(rename(variant('b').c_str(), (dir_ / "a").c_str()), 0);
  expect_stacks(attach(target), "*;spin_?", "_start;*;main;later;plain;spin_a");
}

TEST_F(MappedFiles, DeletedLibrary) {
  const Child target({variant('b'), "deleted_library", "300", go_, variant('a', "-shared -fPIC")});
  await_ready(target);
  expect_stacks(attach(target), "*;spin_?", "_start;*;main;deleted_library;spin_a");
}

TEST_F(MappedFiles, Memfd) {
  expect_stacks(sample_stacks({"--", variant('a'), "from_memfd", "300"}), "*;spin_?",
                "_start;*;main;plain;spin_a");
}

TEST_F(MappedFiles, MainThreadGoneBeforeSampling) {
  const Child target({variant('a'), "outlives_main", "300", go_});
  await_ready(target);
  expect_stacks(attach(target), "*;spin_?", "[![]*;worker;later;plain;spin_a");
}

TEST_F(MappedFiles, OnePathOnSeveralMounts) {
  for (const char letter : {'a', 'b', 'c', 'd', 'e'}) variant(letter);
  const std::string script = "set -e; cd " + dir_.path() + R"(
    mkdir m; ./a plain 100
    unshare -m sh -ec 'mount --bind b a; ./a plain 100'
    for v in c d; do unshare -m sh -ec "mount -t tmpfs t m; cp $v m/a; m/a plain 100"; done
    unshare -m sh -ec 'mount -t tmpfs t m; cd m; mkdir low up work top; cp ../e low/a
      mount -t overlay o -o lowerdir=low,upperdir=up,workdir=work top; top/a plain 100'
  )";
  if (shell("unshare -m true && grep -qw overlay /proc/filesystems").status != 0) {
    GTEST_SKIP() << "needs mount namespaces and overlayfs";
  }
  const ReportEvent event = sample_stacks({"--", "sh", "-c", script});
  for (const char letter : {'a', 'b', 'c', 'd', 'e'}) {
    expect_stacks(event, fmt::format("*;spin_{}", letter), "_start;*;main;plain;spin_?");
  }
}

TEST_F(MappedFiles, InANestedPidNamespace) {
  if (shell("unshare -pf --mount-proc true").status != 0) GTEST_SKIP() << "needs PID namespaces";
  const Outcome outcome = run({"unshare", "-pf", "--mount-proc", build_path("bpfsamp"), "run", "-e",
                               "cpu-clock:u", "-F", "1999", "--by", "stack", "--format", "json",
                               "--", "unshare", "-pf", variant('a'), "plain", "300"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  expect_stacks(parse_report(outcome.out).at(0), "*;spin_?", "_start;*;main;plain;spin_a");
}

TEST_F(MappedFiles, TwoTextSegments) {
  // With a section for each function, one of them can be linked far from the others.
  const std::string script = dir_.write(
      "far.ld", "SECTIONS { .far 0x4000000 : { *(.text.spin_a) } } INSERT AFTER .bss;\n");
  for (const char* linker : {"bfd", "lld"}) {
    const std::string program =
        variant('a', fmt::format("-ffunction-sections -fuse-ld={} -Wl,-T,{}", linker, script));
    expect_stacks(sample_stacks({"--", program, "plain", "200"}), "*;spin_?",
                  "_start;*;main;plain;spin_a");
  }
}

TEST_F(MappedFiles, DebugFrameInASeparateFile) {
  const std::string program = variant('a', "-g -fno-asynchronous-unwind-tables");
  must_run(
      fmt::format("cd {} && objcopy --only-keep-debug a a.debug && strip -g a && "
                  "objcopy --add-gnu-debuglink=a.debug a",
                  dir_.path()));
  expect_stacks(sample_stacks({"--", program, "plain", "200"}), "*;spin_?",
                "_start;*;main;plain;spin_a");
}

TEST_F(MappedFiles, InACgroupOldAndNewProcessesAlike) {
  if (!can_make_cgroups()) GTEST_SKIP() << "needs cgroup v2";
  const TestCgroup cgroup;
  const Child old(cgroup.inside({variant('a'), "later", "200", go_}));
  await_ready(old);
  Arguments scope{"--cgroup", cgroup.path(), "--"};
  const Arguments command = cgroup.inside(
      {"sh", "-c",
       fmt::format("touch {}; for i in $(seq 20); do {} plain 20; done", go_, variant('b'))});
  scope.insert(scope.end(), command.begin(), command.end());
  const ReportEvent event = sample_stacks(scope);
  expect_stacks(event, "*;spin_a", "_start;*;main;later;plain;spin_a");
  expect_stacks(event, "*;spin_b", "_start;*;main;plain;spin_b");
}

TEST_F(MappedFiles, AMillionFunctionsWithoutAnIndex) {
  if (kHostArch != Arch::kX86) GTEST_SKIP() << "the assembly is for x86-64";
  // Each falls through to the next. The assembler is far quicker with entries that are spelled out.
  const std::string functions = dir_.write("many.s", R"(
    .globl many; .type many, @function
    many: .fill 8000000, 1, 0x90; ret; .size many, . - many
    .section .note.GNU-stack, "", @progbits
    .section .eh_frame, "a", @progbits
    .long 20, 0; .byte 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0
    .set n, 0
    .rept 1000000
    .long 16, 28 + 20 * n, .Lmany + 8 * n - ., 8, 0
    .set n, n + 1
    .endr
    .set .Lmany, many
  )");
  const std::string main = dir_.write("main.c", R"(
    #include <time.h>
    void many(void);
    int main(void) { while (clock() < CLOCKS_PER_SEC) many(); }
  )");
  must_run(fmt::format("gcc -Wl,--no-eh-frame-hdr {} {} -o {}", main, functions, dir_ / "many"));
  const Outcome outcome = run_bpfsamp({"run", "-e", "cpu-clock:u", "-F", "999", "--by", "stack",
                                       "--format", "json", "--", dir_ / "many"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  expect_stacks(parse_report(outcome.out).at(0), "*;many", "_start;*;main;many", 0.9);
  if (!kSanitized) {
    EXPECT_LT(outcome.peak_rss_kib, 96 << 10);
  }
}

TEST_F(MappedFiles, FiveHundredProcessesOfTwentyMilliseconds) {
  const ReportEvent event =
      sample({"-e", "cpu-clock:u", "-F", "499", "--by", "stack", "--", "sh", "-c",
              fmt::format("for i in $(seq 500); do {} plain 20; done", variant('a'))});
  expect_stacks(event, "*", "[![]*");
  expect_stacks(event, "*;spin_?", "_start;*;main;plain;spin_a");
  EXPECT_GT(event.with_stack("*;spin_a"), event.counted * 8 / 10);
}

}  // namespace
}  // namespace bpfsamp::test
