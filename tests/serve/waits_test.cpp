#include <csignal>

#include "fixture.h"
#include "waiting/waiter.h"

namespace bpfsamp::test {
namespace {

using WaitsTest = ServeTest;

TEST_F(WaitsTest, AThreadAddsUpToItsLifeAcrossWindowsAndAReload) {
  const std::string config = files_.write("c.toml", "event = 'wall'\nfrequency = 997\nby = 'tid'");
  serve({"--config", config});
  Child mixer(in_cgroup(container("web"), {"env", "-C", files_.path(), waiter(), "mixed", "3000"}));
  for (int i = 0; i < 8; ++i) std::ignore = scrape();
  files_.write("c.toml", "event = 'wall'\nfrequency = 991\nby = 'tid'");
  EXPECT_THAT(reload(), HasSubstr("reloaded"));
  const auto timings = own_timings(mixer.wait().out);
  const Metrics metrics = scrape();
  for (const auto& [thread, ns] : timings.at("life"))
    EXPECT_THAT(metrics.sum("bpfsamp_events_total", {{"tid", thread}}),
                is_life_of(thread, timings));
}

TEST_F(WaitsTest, ASleeperGrowsWithEachScrapeAndIsInAHistogramOnce) {
  serve(
      {"-e", "off-cpu", "--hist", "duration", "--filter", "duration > 100ms && comm == 'waiter'"});
  Child sleeper(in_cgroup(container("db"), {waiter(), "crowd", "0"}));
  ASSERT_TRUE(eventually([&] { return !sleeper.out().empty(); }));
  const Labels labels = {{"container", "db"}, {"state", "sleep"}};
  double before = 0;
  for (int i = 0; i < 3; ++i) {
    const double now = scrape().sum("bpfsamp_events_total", labels);
    EXPECT_GT(now, std::exchange(before, now));
  }
  sleeper.signal(SIGKILL);
  sleeper.wait();
  const Metrics metrics = scrape();
  EXPECT_EQ(metrics.sum("bpfsamp_hist_count", labels), 1);
  EXPECT_NEAR(metrics.sum("bpfsamp_hist_sum", labels) / metrics.sum("bpfsamp_events_total", labels),
              1, 1e-6);
}

TEST_F(WaitsTest, OneLineGivesTheRunQueueDelayByContainer) {
  serve(
      {"--config",
       files_.write("c.toml",
                    R"(query.runqueue = { event = "off-cpu", filter = 'state == "runnable"' })")});
  Child other({"taskset", "1", waiter(), "spin", "100000"});
  const Outcome spun = run(in_cgroup(container("web"), {"taskset", "1", waiter(), "spin", "4000"}));
  const double waited = own_timings(spun.out).at("run_delay").begin()->second;
  EXPECT_NEAR(
      scrape().sum("bpfsamp_events_total", {{"container", "web"}, {"state", "runnable"}}) / waited,
      1, 0.05);
}

TEST_F(WaitsTest, NoStringOfAProgramIsShownUnlessTheQueryNamesIt) {
  for (const bool is_named : {false, true}) {
    serve(is_named
              ? Arguments{"-e", "syscalls", "--filter", "syscall == 'openat'", "--by", "str(arg1)"}
              : Arguments{"-e", "syscalls", "--filter", "str(arg1) ~ '*hunter2'"});
    run(in_cgroup(container("web"), {"cat", files_ / "hunter2"}));
    const Metrics metrics = scrape();
    EXPECT_GT(metrics.sum(kSamples), 0);
    EXPECT_EQ((metrics.text + get("/").body).find("hunter2") != std::string::npos, is_named);
  }
}

}  // namespace
}  // namespace bpfsamp::test
