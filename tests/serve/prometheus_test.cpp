#include <fmt/core.h>

#include "base/text.h"
#include "fixture.h"
#include "support/metric_tree.h"

namespace bpfsamp::test {
namespace {

// Debian's Prometheus, scraping one target.
class Prometheus {
 public:
  explicit Prometheus(int target_port)
      : port_(port_of(bind_loopback())),
        process_({"prometheus", fmt::format("--web.listen-address=127.0.0.1:{}", port_),
                  "--storage.tsdb.path=" + files_ / "data",
                  "--config.file=" + files_.write("prometheus.yml", fmt::format(R"(
global: {{scrape_interval: 500ms}}
scrape_configs: [{{job_name: bpfsamp, static_configs: [{{targets: ["127.0.0.1:{}"]}}]}}]
)",
                                                                                target_port))}) {}

  // The first value of the result, or what went wrong.
  [[nodiscard]] std::string query(const std::string& expression) const {
    return run({"sh", "-c", R"sh(curl -sS --noproxy '*' --data-urlencode "query=$1" "$0" 2>&1 |
                              jq -j '.error // .data.result[0].value[1] // "empty"')sh",
                fmt::format("http://127.0.0.1:{}/api/v1/query", port_), expression})
        .out;
  }

 private:
  TempDir files_;
  int port_;
  Child process_;
};

using PrometheusTest = ServeTest;

TEST_F(PrometheusTest, GivesEachContainersCpuTimeAndAnswersTheDashboard) {
  for (const char* program : {"prometheus", "curl", "jq"}) REQUIRE_PROGRAM(program);
  const std::string config = files_.write("c.toml", R"(
frequency = 1999
[query.cpu]
event = "cpu-clock"
[query.waits]
event = "off-cpu"
[query.counts]
count = ["task-clock/name=cycles/", "page-faults/name=instructions/"]
metric = "retiring"
[query.functions]
event = "cpu-clock"
frequency = 99
by = "container,sym"
hist = "period"
)");
  const Fd closed_port = bind_loopback();
  // Stand-ins for the hardware's counters.
  const std::string tables =
      write_metric_tree(files_, R"({"MetricName": "retiring", "MetricExpr": "page\\-faults"})");
  serve({"--config", config, "--event-tables", tables, "--push",
         fmt::format("http://127.0.0.1:{}", port_of(closed_port))});
  const Prometheus prometheus(port_);
  const Labels cgroups = {{"web", container("web")}, {"db", container("db")}};
  Child web(in_cgroup(cgroups.at("web"), {burn(), "spin", "2000"}));
  Child db(in_cgroup(cgroups.at("db"), {burn("beta"), "spin", "1000"}));
  web.wait();
  db.wait();
  const std::string now = std::to_string(time(nullptr) + 1);
  ASSERT_TRUE(eventually(
      [&] {
        return prometheus.query("count(timestamp(up == 1) > " + now +
                                ") and count(count_over_time(up[1m]) > 2)") == "1";
      },
      kPatience));

  for (const auto& [name, cgroup] : cgroups) {
    const std::string seconds = prometheus.query(fmt::format(
        R"(sum(bpfsamp_events_total{{query="cpu", event="cpu-clock", container="{}"}}) / 1e9)",
        name));
    EXPECT_NEAR(std::stod(seconds) / cgroup_cpu_seconds(cgroup), 1, 0.05) << name;
  }

  const std::string expressions =
      run({"jq", "-r",
           R"(.panels[].targets[].expr | gsub("\\$__rate_interval"; "1m") | gsub("\\$event"; "cpu-clock") |
                          gsub("\\$query"; "functions") | gsub("\\$[a-z]+"; ".*"))",
           source_path("tools/deploy/dashboard.json")})
          .out;
  ASSERT_GE(split(expressions, '\n').size(), 8);
  for (const std::string_view expression : split(expressions, '\n')) {
    EXPECT_THAT(prometheus.query(std::string(expression)),
                ::testing::MatchesRegex("[0-9.e+-]+|NaN"))
        << expression;
  }
}

TEST(Deployment, PromtoolAcceptsTheScrapeConfigAndTheAlertsFire) {
  REQUIRE_PROGRAM("promtool");
  // Debian builds Prometheus without discovery through Kubernetes.
  const TempDir scratch;
  const std::string config = scratch.write(
      "prometheus.yml",
      run({"sed", "/kubernetes_sd_configs/,+2d", source_path("tools/deploy/prometheus.yml")}).out);
  for (const Arguments& arguments :
       {Arguments{"check", "rules", source_path("tools/deploy/alerts.yml")},
        Arguments{"check", "config", "--syntax-only", config},
        Arguments{"test", "rules", source_path("tests/serve/alerts_test.yml")}}) {
    const Outcome outcome = run(Arguments{"promtool"} + arguments);
    EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  }
}

}  // namespace
}  // namespace bpfsamp::test
