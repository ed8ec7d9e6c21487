// Whole stacks, in each way of building a program that the platform has.
#include <fmt/core.h>

#include "cross/foreign_guest.h"
#include "stacks/stack_checks.h"

namespace bpfsamp::test {
namespace {

const char* const kUserStacks = "-e cpu-clock:u -F 997 --by stack -- ";

TEST_P(ForeignGuest, GeneratedChainsAreExact) {
  for (const auto& [build, flags] : platform().builds) {
    SCOPED_TRACE(flags);
    // Without tables, a few instructions of a prologue or epilogue can mislead.
    expect_exact(sample(fmt::format("{} chains-{}", kUserStacks, build)), guest_chains(),
                 platform().root, build == "bare" ? 970 : 995);
  }
}

TEST_P(ForeignGuest, EachKindOfFrameIsWalked) {
  std::string recursion;
  for (int i = 0; i < 300; ++i) recursion += "recurse;";
  const std::map<std::string, std::string> stacks = {
      {"ends_in_call 100", from_main("ends_in_call;never_returns;spin")},
      {"in_signal 100", from_main("in_signal;faults_at_once;*;handler;spin")},
      {"deep 100 300", from_main("deep;") + recursion + "spin"},
      {"sparse 100", from_main("sparse;spin")},
      {"realigned 100", from_main("realigned;spin")},
      {"in_thread 100", "[!m[]*;worker;plain;spin"},
      {"on_heap_stack 100", "[![]*;plain;spin"}};
  for (const auto& [build, flags] : platform().builds) {
    if (build == "bare") continue;  // Some of these frames are known only from tables.
    // One run for all, since loading BPF takes seconds under emulation.
    std::string script;
    for (const auto& [scenario, stack] : stacks) {
      const std::string name = scenario.substr(0, scenario.find(' '));
      script += fmt::format("ln -sf {} {}; ./{} {}; ", path_of("scenarios-" + build), name, name,
                            scenario);
    }
    const ReportEvent all =
        sample("-e cpu-clock:u -F 997 --by comm,stack -- sh -c " + shell_word(script));
    for (const auto& [scenario, stack] : stacks) {
      SCOPED_TRACE(fmt::format("{} with {}", scenario, flags));
      ReportEvent event = all;
      std::erase_if(event.rows, [&name = scenario](const ReportRow& row) {
        return !name.starts_with(row.key.at("comm") + ' ');
      });
      expect_stacks(event, "*;spin", stack);
    }
  }
}

TEST_P(ForeignGuest, KernelLearnsToWalkByItself) {
  const ReportEvent event = sample(fmt::format("{} scenarios-nofp deep 3000 20", kUserStacks));
  expect_stacks(event, "*;spin", from_main("deep;recurse;*;recurse;spin"));
  EXPECT_LT(event.details.at("unwound_in_userspace"), event.counted / 2);
}

TEST_P(ForeignGuest, WalksOutOfTheVdso) {
  expect_stacks(
      sample(fmt::format("--filter \"dso ~ '*vdso*'\" {} scenarios-nofp in_vdso 300", kUserStacks)),
      "*", from_main("in_vdso;*clock_gettime*"));
}

TEST_P(ForeignGuest, WalksOutOfLazyBinding) {
  expect_stacks(
      sample(fmt::format("{} env LD_BIND_NOT=1 scenarios-nofp binds_lazily 500", kUserStacks)),
      "*binds_lazily*", from_main("binds_lazily*"));
}

TEST_P(ForeignGuest, KernelFramesStayWithTheirOwnUserFrames) {
  const ReportEvent event = sample("-e cpu-clock -F 997 -- scenarios-nofp in_kernel 300");
  expect_stacks(event, "*;syscall;*_[[]k]", from_main("in_kernel;calls_get*;syscall;*"));
  EXPECT_EQ(event.with_stack("*calls_getppid;*sys_getuid*"), 0U);
  EXPECT_EQ(event.with_stack("*calls_getuid;*sys_getppid*"), 0U);
  for (const ReportRow& row : event.rows) {
    if (row.stack.size() < 2 || !row.stack.back().ends_with("_[k]")) continue;
    EXPECT_NE(row.stack.back(), row.stack[row.stack.size() - 2]) << row.key.at("stack");
  }
}

}  // namespace
}  // namespace bpfsamp::test
