// Whose samples they are, where they come from in the code, and on which CPU.
#include <regex>

#include <fmt/format.h>

#include "guest/pmu/on_pmu.h"

namespace bpfsamp::test {
namespace {

// A process in the cgroup `job` reads in `l2` once the command lets it, and that reads in `l1`.
TEST_P(OnPmu, EachScopeHasItsOwnLoads) {
  // Cgroups get their perf_event part with the first controller, which an init system would enable.
  sh("echo +pids >/sys/fs/cgroup/cgroup.subtree_control");
  change("mkdir /sys/fs/cgroup/job; mkfifo go done", "rmdir /sys/fs/cgroup/job; rm go done");
  guest().write("job", "read -r _ <go; exec planted cpu=1 l2 3>done");
  guest().write("command", "echo >go; planted l1 & cat done; wait");
  struct Scope {
    std::string options;
    bool has_command, has_job;
  };
  for (const Scope& scope : {Scope{"", true, false}, Scope{"-p $(cat pid)", false, true},
                             Scope{"--cgroup /job", false, true}, Scope{"-a", true, true}}) {
    sh("sh job & echo $! | tee pid >/sys/fs/cgroup/job/cgroup.procs");
    Tally totals = sample(loads() + scope.options + " --by sym -- sh command").by({"sym"}, "total");
    EXPECT_THAT(totals["l1"], about_accesses(scope.has_command ? FAST_ACCESSES : 0))
        << scope.options;
    EXPECT_THAT(totals["l2"], about_accesses(scope.has_job ? FAST_ACCESSES : 0)) << scope.options;
  }
}

TEST_P(OnPmu, ServeExportsLoadsByLevel) {
  change("taskset 2 bpfsamp serve -C 0 " + loads() +
             R"(--filter 'sym == "l2"' --by data_sym,mem.level & echo $! >pid)",
         "kill $(cat pid); while kill -0 $(cat pid) 2>/dev/null; do sleep 0.1; done");
  const std::string metrics =
      sh("until wget -qO- 127.0.0.1:9747/healthz; do kill -0 $(cat pid); sleep 0.2; done\n"
         "planted l1 l2; sleep 2; wget -qO- 127.0.0.1:9747/metrics");
  std::smatch total;
  ASSERT_TRUE(std::regex_search(
      metrics, total, std::regex(R"(bpfsamp_events_total\{(?=.*"in_l2")(?=.*"L2").*\} (\S+))")))
      << metrics;
  EXPECT_THAT(static_cast<uint64_t>(std::stod(total[1])), about_accesses(FAST_ACCESSES));
}

TEST_P(OnPmu, CyclesAreTheDefaultAndHaveWholeStacks) {
  for (const std::string event : {"", "-e cycles:P"}) {
    const GuestResult result = sample(event + " -c 200003 -- planted split syscalls");
    EXPECT_THAT(result.name, testing::StartsWith("cycles"));
    constexpr uint64_t kQuarter = SPLIT_INSTRUCTIONS / 4 / 200003;
    EXPECT_THAT(result.with_stack("_start;*;main;split;heavy;count_down"),
                about(3 * kQuarter, 0.1));
    EXPECT_THAT(result.with_stack("_start;*;main;split;light;count_down"), about(kQuarter, 0.1));
    EXPECT_GT(
        result.with_stack(R"(_start;*;syscalls;*getppid;entry_SYSCALL_64*;do_syscall_64_\[k]*)"), 5)
        << result.json;
    // A driver's call chain begins with a marker, which is no frame.
    EXPECT_THAT(result.json, testing::Not(testing::HasSubstr("ffffff80")));
  }
}

TEST_P(OnPmu, ATaskIsFollowedFromOneTypeOfCoreToTheOther) {
  if (!cpu().hybrid) GTEST_SKIP() << "this CPU has one type of core";
  using testing::ElementsAre, testing::Pair;
  const std::string moves = " -- planted l1 split cpu=2 l1 l1 split cpu=0 l1 l1";
  EXPECT_THAT(sample(loads() + R"(--filter 'sym == "l1"' --by cpu)" + moves).by({"cpu"}, "total"),
              ElementsAre(Pair("0", about_accesses(3 * FAST_ACCESSES)),
                          Pair("2", about_accesses(2 * FAST_ACCESSES))));
  const std::string query = R"( -c 1000003 --filter 'sym == "count_down"' --by cpu)" + moves;
  const auto one_split = about(SPLIT_INSTRUCTIONS, 0.03);
  EXPECT_THAT(sample("-e instructions:u" + query).by({"cpu"}, "total"),
              ElementsAre(Pair("0", one_split), Pair("2", one_split)));
  // The time on the other type is not multiplexing.
  EXPECT_THAT(sample("-e cpu_atom/instructions/u" + query).by({"cpu"}, "total"),
              ElementsAre(Pair("2", one_split)));
}

TEST_P(OnPmu, ACpuThatComesOrReturnsIsSampled) {
  guest().write("online", "echo $2 >/sys/devices/system/cpu/cpu$1/online");
  change("", "sh online 1 1; sh online 2 1");
  guest().write("cycle",
                "planted cpu=1 l1; sh online 1 0; sh online 1 1; sh online 2 1; sleep 2\n"
                "planted cpu=1 l1 cpu=2 l1");
  // A hybrid PMU without an online CPU cannot be opened.
  if (!cpu().hybrid) sh("sh online 2 0");
  const GuestResult result = sample(loads() + R"(--filter 'sym == "l1"' --by cpu -- sh cycle)");
  EXPECT_THAT(result.by({"cpu"}, "total"),
              testing::ElementsAre(testing::Pair("1", about_accesses(2 * FAST_ACCESSES)),
                                   testing::Pair("2", about_accesses(FAST_ACCESSES))))
      << result.text << result.err;
}

}  // namespace
}  // namespace bpfsamp::test
