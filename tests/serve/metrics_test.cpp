#include <csignal>

#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"
#include "fixture.h"

namespace bpfsamp::test {
namespace {

using MetricsTest = ServeTest;

TEST_F(MetricsTest, CountsEverySampleUnderItsContainer) {
  const std::string web = container("web");
  serve(kCountFaults);
  fault(web, 300);
  fault(container("db"), 200);
  fault(top_->make("system.slice/cron.service"), 100);
  const Metrics page = scrape();
  EXPECT_EQ(page.sum(kSamples, {{"container", "web"}, {"event", "page-faults"}}), 300) << page.text;
  EXPECT_EQ(page.sum("bpfsamp_events_total", {{"container", "db"}, {"pod", "[none]"}}), 200);
  EXPECT_EQ(page.sum(kSamples, {{"container", "[none]"}, {"unit", "cron.service"}}), 100);
  EXPECT_EQ(page.sum("bpfsamp_seen_samples_total"),
            600 + page.sum("bpfsamp_filtered_samples_total"));
  EXPECT_EQ(page.sum("bpfsamp_lost_samples_total"), 0);
  EXPECT_GT(page.sum("process_cpu_seconds_total"), 0);
  EXPECT_GT(page.sum("bpfsamp_kernel_memory_bytes"), 0);
  EXPECT_THAT(page.text + get("/").body, Not(HasSubstr("hunter2")));
}

TEST_F(MetricsTest, WaitsForItsContainerWhichKeepsOneSeriesThroughRestarts) {
  serve(kCountFaults + Arguments{"--container", "web"});
  fault(container("other"), 50);
  for (int start = 1; start <= 4; ++start) {
    // Docker's restart keeps the path, and the kubelet's makes a new ID.
    if (start % 2 == 0) --containers_made_;
    const std::string web = container("web");
    fault(top_->make(web.substr(top_->path().size()) + "/child"), 100);
    ASSERT_TRUE(eventually([&] { return rmdir((web + "/child").c_str()) == 0; }));
    ASSERT_EQ(rmdir(web.c_str()), 0);
    const Metrics page = scrape();
    ASSERT_EQ(page.all(kSamples).size(), 1) << page.text;
    EXPECT_EQ(page.sum(kSamples, {{"container", "web"}}), 100 * start);
  }
}

TEST_F(MetricsTest, GivesHotFunctionsAndHistograms) {
  serve(kCountFaults + Arguments{"--by", "image,sym", "--hist", "period * 100"});
  fault(container("web"), 70, "beta");
  const Metrics page = scrape();
  EXPECT_EQ(page.sum(kSamples, {{"image", "web:1"}, {"sym", "hot_beta"}}), 70) << page.text;
  EXPECT_EQ(page.sum("bpfsamp_hist_bucket", {{"le", "63"}}), 0);
  EXPECT_EQ(page.sum("bpfsamp_hist_bucket", {{"le", "127"}}), 70);
  EXPECT_EQ(page.sum("bpfsamp_hist_sum"), 7000);
  REQUIRE_PROGRAM("promtool");
  EXPECT_EQ(lint_metrics(page.text), "");
}

TEST_F(MetricsTest, AnyThreadNameKeepsMetricsAndProfilesValid) {
  REQUIRE_PROGRAM("promtool");
  REQUIRE_PROGRAM("go");
  serve(kCountFaults + Arguments{"--by", "comm"});
  const Fd pull = ask("/debug/pprof/profile?seconds=200");
  sync();
  for (const char* name : {"fourteen-bytes€", "say \"hi\\", "two\nlines", "\xff\xfe"}) {
    run(top_->inside({burn(), "fault", "10", name}));
  }
  const Metrics page = scrape();
  EXPECT_EQ(lint_metrics(page.text), "");
  EXPECT_EQ(page.all(kSamples).size(), 4) << page.text;
  EXPECT_EQ(page.sum(kSamples, {{"comm", "fourteen-bytes\uFFFD"}}), 10);
  EXPECT_EQ(page.sum(kSamples, {{"comm", "say \"hi\\"}}), 10);
  server_->signal(SIGTERM);
  const std::string tags = pprof({"-tags", files_.write("p.pb.gz", read_reply(pull).body)});
  EXPECT_THAT(tags, AllOf(HasSubstr("fourteen-bytes\uFFFD"), HasSubstr("two\nlines")));
  EXPECT_EQ(valid_utf8(tags), tags);
}

TEST_F(MetricsTest, RunWritesAFileForTheTextfileCollector) {
  REQUIRE_PROGRAM("promtool");
  const Outcome outcome = run(command("run") + kCountFaults +
                              Arguments{"--by", "container,stack", "-o", files_ / "x.prom", "--"} +
                              in_cgroup(container("web"), {burn(), "fault", "40"}));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const Metrics page(read_file(files_ / "x.prom").value());
  EXPECT_EQ(lint_metrics(page.text), "");
  EXPECT_EQ(page.all(kSamples).size(), 1);
  EXPECT_EQ(page.sum(kSamples, {{"container", "web"}}), 40);
}

TEST_F(MetricsTest, TenThousandContainersStayUnderTheCapAndLeaveNothingBehind) {
  serve({"-e", "page-faults", "-c", "1", "--series-idle", "1s"});
  fault(top_->path(), 1000);  // The program's file stays open.
  const double descriptors = scrape().sum("process_open_fds");
  ASSERT_EQ(run({burn(), "churn", "10000", top_->path() + "/lxc.payload.c"}).status, 0);
  const Metrics full = scrape();
  EXPECT_THAT(full.all(kSamples).size(), AllOf(::testing::Ge(5000), ::testing::Le(5001)));
  EXPECT_GT(full.sum(kSamples, {{"container", "[other]"}}), 0);
  EXPECT_TRUE(eventually([this] { return scrape().all(kSamples).empty(); }));
  EXPECT_EQ(scrape().sum("process_open_fds"), descriptors);
  fault(container("web"), 10);
  EXPECT_GE(scrape().sum(kSamples, {{"container", "web"}}), 10);
}

TEST_F(MetricsTest, AKeyHasTheNameFromAFetchedDebugFileAsTheStacksDo) {
  const Outcome made = shell("cd " + files_.path() + R"( && mkdir -p buildid/0123456789abcdef &&
      gcc -g -DHOT=hot_fetched -Wl,--build-id=0x0123456789abcdef -o buildid/0123456789abcdef/debuginfo )" +
                             source_path("tests/serve/programs/burn.c") +
                             " && strip -o stripped buildid/*/debuginfo");
  ASSERT_EQ(made.status, 0) << made.err;
  serve({"-e", "page-faults", "--by", "sym"}, {"env", "DEBUGINFOD_URLS=file://" + files_.path(),
                                               "DEBUGINFOD_CACHE_PATH=" + files_ / "cache"});
  ASSERT_EQ(
      run(in_cgroup(container("web"), {"sh", "-c", "$0 fault 100; sleep 0.2", files_ / "stripped"}))
          .status,
      0);
  EXPECT_EQ(scrape().sum(kSamples, {{"sym", "hot_fetched"}}), 100);
}

}  // namespace
}  // namespace bpfsamp::test
