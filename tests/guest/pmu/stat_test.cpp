// Counts and metrics, against perf in the same guest.
#include <fmt/format.h>

#include "base/text.h"
#include "guest/pmu/on_pmu.h"

namespace bpfsamp::test {
namespace {

// From perf's CSV: by cgroup, or else by event. A hybrid machine has a line for each type of core.
Tally perf_counts(const std::string& csv, size_t key_column) {
  Tally counts;
  for (const std::string_view line : split(csv, '\n')) {
    const std::vector<std::string_view> cells = split(line, ',');
    if (const auto count = parse_number(cells[0]))
      counts[std::string(cells.at(key_column))] += *count;
  }
  return counts;
}

uint64_t sum_of(const Tally& tally) {
  uint64_t sum = 0;
  for (const auto& [key, count] : tally) sum += count;
  return sum;
}

TEST_P(OnPmu, StatCountsACommandAsPerfDoes) {
  if (!has_program("perf")) GTEST_SKIP() << "perf is not installed";
  const std::string json = sh("bpfsamp stat --format json -- taskset -c 0 planted split");
  const std::vector<ReportEvent> events = parse_report(json);
  ASSERT_EQ(events.size(), 8);
  EXPECT_THAT(events[5].total(), about(SPLIT_INSTRUCTIONS, 0.1));
  // In one run, so that both see the same interrupts.
  for (const std::string event : {"cycles", "instructions", "branches", "branch-misses"}) {
    const std::string both =
        fmt::format("perf stat -x, -o perf.csv -C 0 -e {} -- taskset -c 0 planted split cpu=0",
                    cpu().hybrid ? "cpu_core/" + event + "/u" : event + ":u");
    const Tally ours =
        parse_report(
            sh(fmt::format("taskset -c 1 bpfsamp stat -e {}:u --by comm --format json -- {}", event,
                           both)))
            .at(0)
            .totals_by("comm");
    EXPECT_THAT(ours.at("planted"), about(sum_of(perf_counts(sh("cat perf.csv"), 1)), 0.01))
        << event;
  }
  EXPECT_DOUBLE_EQ(parse_metrics(json).at("ipc").at(""),
                   static_cast<double>(events[5].total()) / events[4].total());
}

TEST_P(OnPmu, StatCountsTwoHundredCgroupsAsPerfDoes) {
  if (!has_program("perf") || cpu().hybrid)
    GTEST_SKIP() << "needs perf, whose 6.1 cannot do this on hybrid CPUs";
  // In turn: on Nehalem, perf counts more once another has the fixed counter.
  const std::string json = sh(R"(ulimit -n 4096; list=$(seq 200 | sed s,^,all/c, | xargs | tr ' ' ,)
    echo +pids >/sys/fs/cgroup/cgroup.subtree_control
    cgroups=$(seq 200 | sed s,^,/sys/fs/cgroup/all/c,)
    mkdir -p $cgroups
    perf stat -x, -o perf.csv -a -e instructions:u --for-each-cgroup $list -- movers $cgroups
    mkdir -p $cgroups
    bpfsamp stat -e instructions:u --by cgroup --cgroup all --format json -- movers $cgroups
    rmdir /sys/fs/cgroup/all)");
  const Tally ours = parse_report(json).at(0).totals_by("cgroup");
  const Tally theirs = perf_counts(sh("cat perf.csv"), 2);
  ASSERT_EQ(theirs.size(), 200);
  for (const auto& [cgroup, count] : theirs)
    EXPECT_THAT(ours.at('/' + cgroup), about(count, 0.01)) << cgroup;
}

TEST_P(OnPmu, StatScalesWhatTakesTurnsAndAddsUpBothTypesOfCore) {
  std::vector<std::string> events;
  for (int i = 0; i < 2 * cpu().counters; ++i)
    events.push_back(fmt::format("{{instructions/name=i{}/u}}", i));
  const std::string json = sh(fmt::format(
      "bpfsamp stat -e '{}' --format json planted split cpu=2 split", fmt::join(events, ",")));
  for (const ReportEvent& event : parse_report(json))
    EXPECT_THAT(event.total(), about(2 * SPLIT_INSTRUCTIONS, 0.05)) << event.text;
  EXPECT_THAT(sh(fmt::format("cat >saved.json <<'END'\n{}END\nbpfsamp report saved.json", json)),
              testing::ContainsRegex("i1 +\\([0-9.]+%\\)"));
}

// While it executes, the model gives 40, 10, 20 and 30% of the slots to the four.
TEST_P(OnPmu, StatGivesTopdownForEachProcess) {
  if (!cpu().adaptive_pebs) GTEST_SKIP() << "the model has no top-down";
  const std::string json =
      sh("bpfsamp stat -M topdown --by comm --format json sh -c 'planted split & planted split; "
         "wait'");
  const MetricValues ours = parse_metrics(json, "comm");
  EXPECT_NEAR(ours.at("retiring").at("planted"), 40, 0.5);
  Tally shares;
  for (const ReportEvent& event : parse_report(json))
    shares[event.name] = event.totals_by("comm").at("planted");
  const auto slots = static_cast<double>(shares["topdown-retiring"]) / 0.4;
  EXPECT_NEAR(ours.at("frontend_bound").at("planted"),
              20 - (100 * shares["int_misc.uop_dropping"] / slots), 0.5);
  EXPECT_NEAR(ours.at("backend_bound").at("planted"),
              30 + (500 * shares["int_misc.clears_count"] / slots), 0.5);
  if (!has_program("perf") || cpu().hybrid) return;
  const std::string theirs = sh("perf stat -M TopdownL1 planted split 2>&1");
  for (const auto& [name, values] : ours) {
    const size_t sign = theirs.rfind('#', theirs.find("tma_" + name));
    EXPECT_NEAR(values.at("planted"), std::stod(theirs.substr(sign + 1)), 0.5) << name << theirs;
  }
}

TEST_P(OnPmu, StatisticsOfSamplesGiveEachFunctionsMetric) {
  const GuestResult result = sample(
      "-M ipc,branch_mpki -c 100003 -e branch-misses/period=5003,name=branch-misses/ -- planted "
      "split");
  const MetricValues values = parse_metrics(result.json, "sym");
  EXPECT_NEAR(values.at("ipc").at("count_down"), 1, 0.02);
  // Every second instruction is a branch, and the model misses every 32nd.
  EXPECT_NEAR(values.at("branch_mpki").at("count_down"), 1000.0 / 64, 1);
}

}  // namespace
}  // namespace bpfsamp::test
