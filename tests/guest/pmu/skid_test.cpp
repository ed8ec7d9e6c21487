// The interrupt comes late: in another function, in the other mode, or on the way there.
#include <regex>

#include <fmt/core.h>

#include "guest/pmu/on_pmu.h"

namespace bpfsamp::test {
namespace {

// What became of the callers of in_turn's innermost functions.
struct Callers {
  uint64_t right = 0;
  uint64_t marked = 0;
  Tally wrong;

  explicit Callers(const ReportEvent& event) {
    const std::regex inner(R"(_inner_([ab])(;[^;]*\[k\])*$)");
    for (const ReportRow& row : event.rows) {
      const std::string& stack = row.key.at("stack");
      std::smatch found;
      if (!std::regex_search(stack, found, inner)) continue;
      const std::regex whole(
          fmt::format(R"(^_start;.*;main;(\w+);\1_outer_{};\1$)", found[1].str()));
      if (row.stack.front() == "[truncated]") {
        marked += row.samples;
      } else if (std::regex_search(found.prefix().str(), whole)) {
        right += row.samples;
      } else {
        wrong[stack] += row.samples;
      }
    }
  }
};

TEST_P(OnPmu, ASampleThatSkidsIntoTheOtherModeKeepsItsOwn) {
  if (!has_program("perf")) GTEST_SKIP() << "perf is not installed";
  const std::string work = " -- in_turn syscalls 25000";
  for (const std::string mode : {"user", "kernel"}) {
    const std::string event = raw_event("event=0xc0") + mode[0];
    // In one run, since the interrupts add to the kernel's instructions.
    const GuestResult result = sample(fmt::format(
        "-e {0} -c 50021 --by mode,stack --filter 'comm == \"in_turn\"' -- perf stat -x, -e {0}{1}",
        event, work));
    const auto all = about(std::stoull(result.err), 0.05);
    EXPECT_THAT(result.by({"mode"}, "total"), testing::ElementsAre(testing::Pair(mode, all)));
    EXPECT_THAT(Callers(result).wrong, testing::IsEmpty());
    EXPECT_EQ(result.with_stack(R"(*\[k]*)"), mode == "user" ? 0 : result.counted);
  }
}

TEST_P(OnPmu, ASampleInTheKernelsEntryHasItsOwnCallers) {
  for (const auto& [work, entry] : {std::pair{"syscalls 40000", R"(*;entry_SYSCALL_64_\[k])"},
                                    std::pair{"faults 8000", R"(*;error_entry_\[k]*)"}}) {
    const GuestResult result = sample(fmt::format("-e cycles -c 20011 -- in_turn {}", work));
    const Callers callers(result);
    EXPECT_GT(result.with_stack(entry), 2) << work;
    EXPECT_THAT(callers.wrong, testing::IsEmpty()) << work;
    EXPECT_LT(callers.marked, callers.right / 40) << work;
  }
}

TEST_P(OnPmu, APreciseSampleHasItsOwnCallersOrIsMarked) {
  // With registers, a PEBS sample has those of its record.
  for (const std::string keys : {"stack", "stack,'reg.ax & 0'"}) {
    if (keys != "stack" && cpu().ibs) continue;
    const GuestResult result =
        sample("-e cycles:uP -c 40009 --by " + keys + " -- in_turn calls 30000 syscalls 8000");
    const Callers callers(result);
    EXPECT_THAT(callers.wrong, testing::IsEmpty()) << keys;
    // The skid is a tenth of a call of calls_inner_a.
    const uint64_t whole = result.with_stack("_start;*;calls_outer_a;calls_inner_a");
    const uint64_t marked = result.with_stack(R"(\[truncated];*;main;*\[skid];calls_inner_a)");
    EXPECT_THAT(marked, about(whole / 9, 0.7)) << keys;
    EXPECT_THAT(result.text, testing::HasSubstr("\"skid\""));
  }
}

}  // namespace
}  // namespace bpfsamp::test
