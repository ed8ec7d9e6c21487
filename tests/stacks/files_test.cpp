// The tables come from the file that is really mapped, whatever its path leads to.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include "stacks/stack_checks.h"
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
