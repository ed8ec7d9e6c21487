// Counting without sampling, in stat and in serve, against page faults whose number is known.
#include <cmath>
#include <thread>

#include <fmt/format.h>

#include "base/arch.h"
#include "base/files.h"
#include "base/text.h"
#include "fixture.h"
#include "support/metric_tree.h"
#include "support/report.h"
#include "support/results.h"

namespace bpfsamp::test {
namespace {

class CountsTest : public ServeTest {
 protected:
  static std::string stat_output(const Arguments& call) {
    const Outcome outcome = run(call);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  }
  [[nodiscard]] ReportEvent count(const Arguments& options) const {
    return parse_report(stat_output(command("stat") + Arguments{"--format", "json"} + options))
        .at(0);
  }
  static Arguments stat(const Arguments& options) {
    return Arguments{build_path("bpfsamp"), "stat"} + options;
  }

  // The call of `movers`, and what each container must then have counted.
  std::pair<Arguments, Tally> movers(int containers) {
    Arguments call{build_path("tests/serve/movers")};
    Tally faults;
    for (int i = 0; i < containers; ++i) {
      call.push_back(container(fmt::format("app-{}", i)));
      faults[fmt::format("app-{}", i)] = 107 + i;
    }
    return {call, faults};
  }

  // Some kernels now and then hide a switch, and what was counted around it is then [other].
  static void expect_exact(Tally counted, const Tally& truth) {
    const uint64_t other = counted["[other]"];
    uint64_t all = 0;
    uint64_t lacking = 0;
    for (const auto& [name, number] : truth) {
      EXPECT_LE(counted[name], number) << name;
      lacking += number - counted[name];
      all += number;
    }
    EXPECT_LE(lacking, std::min(other, 50 + (all / 100)));
    EXPECT_EQ(counted.size(), truth.size() + 1);
  }

  [[nodiscard]] std::string fault_metrics() const {
    return write_metric_tree(files_, R"(
      {"MetricName": "Minor_Share", "MetricExpr": "minor\\-faults / page\\-faults", "ScaleUnit": "100%"},
      {"MetricName": "pages", "MetricExpr": "2 * page\\-faults", "ScaleUnit": "0.5pages"})");
  }
};

TEST_F(CountsTest, TwoHundredContainersWhoseTasksMoveAndEnd) {
  const auto [call, faults] = movers(200);
  expect_exact(count(Arguments{"-e", "page-faults", "--by", "container", "--"} + call)
                   .totals_by("container"),
               faults);
}

TEST_F(CountsTest, SelectorsAndCpusNarrowTheScope) {
  const auto [call, faults] = movers(12);
  expect_exact(
      count(Arguments{"-e", "page-faults", "--container", "app-1?", "--by", "container", "--"} +
            call)
          .totals_by("container"),
      {{"app-10", 117}, {"app-11", 118}});
  const Arguments pinned =
      in_cgroup(container("web"), {"taskset", "-c", "0", burn(), "fault", "5000"});
  const Tally by_cpu =
      count(Arguments{"-e", "page-faults", "--by", "CPU", "--"} + pinned).totals_by("cpu");
  EXPECT_NEAR(by_cpu.at("0"), 5200, 200);
  if (std::thread::hardware_concurrency() < 2) return;
  EXPECT_LT(count(Arguments{"-e", "page-faults", "-C", "1", "--"} + pinned).total(), 400);
}

TEST_F(CountsTest, AFullTableLosesNothing) {
  const auto [call, faults] = movers(200);
  uint64_t all = 0;
  for (const auto& [name, number] : faults) all += number;
  const ReportEvent event =
      count(Arguments{"-e", "page-faults", "--by", "container", "--table-slots", "8", "--"} + call);
  EXPECT_THAT(event.total(), AllOf(testing::Ge(all), testing::Le(all * 102 / 100)));
  EXPECT_TRUE(event.totals_by("container").contains("[other]"));
  EXPECT_THAT(event.text, HasSubstr("--table-slots"));
}

TEST_F(CountsTest, ATaskThatIsMovedWhileItRunsChangesItsRow) {
  const Labels cgroups = {{"before", container("before")}, {"after", container("after")}};
  const std::string script = R"("$@" & sleep 0.3; echo $! >"$0/cgroup.procs"; wait)";
  Tally times = count(Arguments{"-e", "task-clock", "--by", "container", "--", "sh", "-c", script,
                                cgroups.at("after")} +
                      in_cgroup(cgroups.at("before"), {burn(), "spin", "800"}))
                    .totals_by("container");
  for (const auto& [name, cgroup] : cgroups)
    EXPECT_NEAR(times.at(name) / 1e9, cgroup_cpu_seconds(cgroup), 0.05 + (times["[other]"] / 1e9))
        << name;
}

TEST_F(CountsTest, ACommandCountsAsInPerfStat) {
  REQUIRE_PROGRAM("perf");
  const Arguments work{"--", "env", "-i", burn(), "fault", "3000"};
  const Arguments fixed_layout{"setarch", "-R"};
  stat_output(Arguments{work.begin() + 1, work.end()});  // So that its files are in memory.
  const std::string theirs =
      run(fixed_layout + Arguments{"perf", "stat", "-x,", "-e", "page-faults"} + work).err;
  const std::string ours =
      stat_output(fixed_layout + stat({"-e", "page-faults", "--format", "json"}) + work);
  EXPECT_NEAR(parse_report(ours).at(0).total(), std::stod(theirs), 10);
}

TEST_F(CountsTest, ProcessesHaveTheNameOfTheProgramThatRan) {
  const std::string script = fmt::format("{0} fault 4000 & echo $! >{2}; wait; exec {1} fault 2000",
                                         burn(), burn("beta"), files_ / "pid");
  Tally faults = parse_report(stat_output(stat({"-e", "page-faults", "--by", "process", "--format",
                                                "json", "sh", "-c", script})))
                     .at(0)
                     .totals_by("process");
  const std::string child = must(read_value(files_ / "pid"));
  const uint64_t other = faults["[other]"];
  faults.erase("[other]");
  EXPECT_NEAR(faults.at("burn_alpha-" + child), 4050, 50 + other);
  for (const auto& [process, number] : faults) {
    if (!process.starts_with("burn_alpha")) {
      EXPECT_NEAR(number, process.starts_with("burn_beta") ? 2050 : 100,
                  (process.starts_with("sh-") ? 100 : 50) + other)
          << process;
    }
  }
  EXPECT_EQ(faults.size(), 4);
}

TEST_F(CountsTest, ARunningProcessWithItsLaterChildrenAndItsTracepoints) {
  const Child target(
      {"sh", "-c",
       R"(while [ ! -e "$0" ]; do sleep 0.01; done; head -c 5000 /dev/zero | dd bs=1 of=/dev/null 2>&-)",
       files_ / "go"});
  Child counting(stat({"-p", std::to_string(target.pid()), "-e", "syscalls:sys_enter_write", "--by",
                       "comm", "--format", "json"}));
  ASSERT_TRUE(eventually([&] {
    return shell(fmt::format("grep -q count /proc/{}/task/*/comm", counting.pid())).status == 0;
  })) << counting.err();
  files_.write("go", "");
  EXPECT_NEAR(parse_report(counting.wait().out).at(0).totals_by("comm").at("dd"), 5002, 2);
}

TEST_F(CountsTest, IntervalsAddUpToTheFile) {
  const std::string intervals = stat_output(
      stat({"-I", "50ms", "-e", "page-faults", "--format", "json", "-o", files_ / "all.json", "sh",
            "-c", R"(for i in 1 2 3; do "$0" fault 1000; sleep 0.1; done)", burn()}));
  uint64_t sum = 0;
  int documents = 0;
  for (size_t at = 0, end = 0;
       (end = intervals.find("]}\n{", at)) != std::string::npos || at < intervals.size();
       ++documents) {
    end = std::min(end, intervals.size() - 3) + 3;
    sum += parse_report(intervals.substr(at, end - at)).at(0).total();
    at = end;
  }
  EXPECT_GE(documents, 4);
  EXPECT_GT(sum, 3000);
  EXPECT_EQ(sum, parse_report(must(read_file(files_ / "all.json"))).at(0).total());
}

TEST_F(CountsTest, MetricsAreInEveryFormatAndSurviveSaving) {
  if (kHostArch == Arch::kArm64) GTEST_SKIP() << "the table fits no MIDR";
  const auto [call, faults] = movers(3);
  const std::string table =
      stat_output(command("stat") +
                  Arguments{"--event-tables", fault_metrics(), "-M", "minor_share, PAGES", "--by",
                            "container", "--format", "table", "-o", files_ / "a.json", "-o",
                            files_ / "a.pb.gz", "-o", files_ / "a.prom", "--"} +
                  call);
  EXPECT_THAT(table, ::testing::ContainsRegex("109 +109 +100.0% +109.00 +app-2\n"));
  EXPECT_EQ(
      parse_metrics(must(read_file(files_ / "a.json")), "container").at("pages"),
      (std::map<std::string, double>{{"", 324}, {"app-0", 107}, {"app-1", 108}, {"app-2", 109}}));
  for (const char* saved : {"a.json", "a.pb.gz"})
    EXPECT_EQ(run_bpfsamp({"report", files_ / saved}).out, table) << saved;
  const Metrics page(must(read_file(files_ / "a.prom")));
  EXPECT_EQ(page.sum("bpfsamp_count_total", {{"event", "page-faults"}, {"container", "app-1"}}),
            108);
  EXPECT_EQ(page.sum("bpfsamp_metric", {{"metric", "pages"}, {"container", "app-1"}}), 108);
}

TEST_F(CountsTest, RunEvaluatesMetricsFromSamples) {
  if (kHostArch == Arch::kArm64) GTEST_SKIP() << "the table fits no MIDR";
  const Arguments call{build_path("bpfsamp"),
                       "run",
                       "--event-tables",
                       fault_metrics(),
                       "-M",
                       "minor_share",
                       "-c",
                       "10"};
  const Arguments work{"--", burn(), "fault", "20000"};
  const auto shares = parse_metrics(stat_output(call + Arguments{"--format", "json"} + work), "sym")
                          .at("minor_share");
  EXPECT_NEAR(shares.at("hot_alpha"), 100, 1);
  EXPECT_GT(shares.size(), 2);
  for (const auto& [function, share] : shares)
    EXPECT_EQ(std::isnan(share), !function.empty() && function != "hot_alpha") << function;
  EXPECT_THAT(stat_output(call + work),
              AllOf(::testing::ContainsRegex("% +hot_alpha\n"), HasSubstr("too few")));
}

TEST_F(CountsTest, ServeExportsExactCountsBesideItsProfiles) {
  if (kHostArch == Arch::kArm64) GTEST_SKIP() << "the table fits no MIDR";
  const std::string config = fmt::format(
      "event-tables = '{}'\ncount = 'page-faults'\nmetric = 'pages'\n", fault_metrics());
  serve({"--config", files_.write("c.toml", config)});
  const auto [call, faults] = movers(200);
  ASSERT_EQ(run(call).status, 0);
  files_.write("c.toml", config + "frequency = 199\n");
  EXPECT_THAT(reload(), HasSubstr("reloaded"));
  const Metrics page = scrape();
  Tally counted{{"[other]", static_cast<uint64_t>(
                                page.sum("bpfsamp_count_total", {{"container", "[other]"}}))}};
  for (const auto& [name, number] : faults) {
    counted[name] = static_cast<uint64_t>(page.sum("bpfsamp_count_total", {{"container", name}}));
    EXPECT_EQ(page.sum("bpfsamp_metric", {{"container", name}}), counted[name]) << name;
  }
  expect_exact(counted, faults);
  EXPECT_EQ(page.sum("bpfsamp_query_up"), 2);
  EXPECT_EQ(get("/debug/pprof/profile?seconds=0.1").status, 200);
  if (has_program("promtool")) {
    EXPECT_EQ(lint_metrics(page.text), "");
  }
}

TEST_F(CountsTest, ServeSkipsWhatThisHostCannotRunButNotWhatIsMisspelt) {
  const std::string config =
      "[query.faults]\ncount = 'page-faults'\n[query.power]\nevent = 'pm_run_inst_cmpl'\n"
      "[query.absent]\nevent = 'uprobe:/no/such/file:main'\n";
  serve({"--config", files_.write("c.toml", config)});
  EXPECT_THAT(server_->err(),
              AllOf(HasSubstr("skipping query 'absent'"), HasSubstr("/no/such/file")));
  fault(container("web"), 500);
  const Metrics page = scrape();
  EXPECT_GT(page.sum("bpfsamp_count_total", {{"container", "web"}}), 500);
  EXPECT_EQ(page.all("bpfsamp_query_up").size(), 3);
  EXPECT_EQ(page.sum("bpfsamp_query_up", {{"query", "faults"}}), 1);
  EXPECT_EQ(page.sum("bpfsamp_query_up", {{"query", "absent"}}), 0);
  EXPECT_THAT(get("/").body, HasSubstr("no query samples"));
  files_.write("c.toml", config + "[query.typo]\nmetric = 'icp'\n");
  EXPECT_THAT(reload(),
              AllOf(HasSubstr("unknown metric 'icp'"), HasSubstr("keeping the previous")));
}

TEST_F(CountsTest, MistakesNameTheirFix) {
  for (const auto& [options, expected] : std::vector<std::pair<Arguments, std::string>>{
           {{"--by", "sym"}, "need samples"},
           {{"--by", "process,comm"}, "--by pid,comm"},
           {{"-I", "1000"}, "write 1000ms or 1000s"},
           {{"-M", "topdwn"}, "did you mean 'topdown'"},
           {{"-M", "tma_memory_bound"}, "--event-tables"},
           {{"-e", "ipc"}, "-M"},
           {{"-e", "page-faults,page-faults"}, "given twice"}}) {
    const Outcome outcome = run(stat(options) + Arguments{"true"});
    EXPECT_EQ(outcome.status, 2) << options[1];
    EXPECT_THAT(outcome.err, HasSubstr(expected));
  }
  EXPECT_EQ(run(stat({"sh", "-c", "exit 7"})).status, 7);
}

}  // namespace
}  // namespace bpfsamp::test
