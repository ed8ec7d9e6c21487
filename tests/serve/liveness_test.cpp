// Nothing that a sampled program or its files do may stop sampling or HTTP.
#include <sched.h>
#include <sys/mount.h>

#include <csignal>

#include "fixture.h"
#include "support/report.h"

namespace bpfsamp::test {
namespace {

// A program that runs from a mount of the test's own.
class HungMount : public ServeTest {
 protected:
  void SetUp() override {
    ServeTest::SetUp();
    if (IsSkipped()) return;
    if (access("/dev/fuse", W_OK) != 0 || unshare(CLONE_NEWNS) != 0)
      GTEST_SKIP() << "needs FUSE and mount namespaces";
    ASSERT_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
    daemon_.emplace(
        Arguments{build_path("tests/serve/one_file_mount"), burn("beta"), mount_.path()});
    ASSERT_TRUE(eventually([this] { return access((mount_ / "program").c_str(), X_OK) == 0; }))
        << daemon_->err();
    cgroup_ = container("stuck");
    program_.emplace(in_cgroup(cgroup_, {mount_ / "program", "spin", "600000"}));
    ASSERT_TRUE(eventually([this] { return cgroup_cpu_seconds(cgroup_) > 0.1; }));
  }
  void TearDown() override {
    daemon_.reset();
    umount2(mount_.path().c_str(), MNT_DETACH);
  }
  void expect_all_else_to_go_on() {
    const std::string web = container("web");
    EXPECT_EQ(run(in_cgroup(web, {burn(), "spin", "300"})).status, 0);
    sync();
    EXPECT_TRUE(eventually([this] { return scrape().sum(kSamples, {{"sym", "hot_alpha"}}) > 0; }))
        << server_->err();
    const double before = scrape().sum(kSamples, {{"container", "stuck"}});
    EXPECT_TRUE(
        eventually([&] { return scrape().sum(kSamples, {{"container", "stuck"}}) > before; }));
    EXPECT_EQ(scrape().sum("bpfsamp_lost_samples_total"), 0);
    EXPECT_THAT(server_->err(), AllOf(HasSubstr(mount_ / "program"), HasSubstr("does not return")));
  }

  const Arguments options_ = {"-e", "cpu-clock", "-F", "99", "--by", "container,sym"};
  TempDir mount_;
  std::string cgroup_;
  std::optional<Child> program_;
  std::optional<Child> daemon_;
};

TEST_F(HungMount, BeforeItsFileIsOpened) {
  daemon_->signal(SIGSTOP);
  serve(options_);
  expect_all_else_to_go_on();
}

TEST_F(HungMount, AfterItsFileWasOpened) {
  serve(options_);
  ASSERT_TRUE(eventually([this] { return scrape().sum(kSamples, {{"sym", "hot_beta"}}) > 0; }));
  // New helpers have to read the file again.
  const std::string end_helpers =
      R"(helpers=$(cat /proc/$(cat /proc/$0/task/*/children | xargs)/task/*/children)
      kill -KILL $helpers; for pid in $helpers; do while grep -qsv ') Z' /proc/$pid/stat; do sleep 0.01; done; done)";
  ASSERT_EQ(run({"sh", "-ec", end_helpers, std::to_string(server_->pid())}).status, 0);
  daemon_->signal(SIGSTOP);
  expect_all_else_to_go_on();
}

using ReloadTest = ServeTest;

std::string faults_config(const std::string& more) {
  return "event = 'page-faults'\nperiod = 1\nfilter = 'sym == \"hot_alpha\" && " + more + "'\n";
}

TEST_F(ReloadTest, AChangedQueryMissesNoSample) {
  constexpr int kRuns = 40;
  constexpr int kPages = 5000;
  serve({"--config", files_.write("c.toml", faults_config("pid != 0"))});
  Child work(in_cgroup(container("web"),
                       {"sh", "-c", "for i in $(seq $1); do $0 fault $2; sleep 0.02; done", burn(),
                        std::to_string(kRuns), std::to_string(kPages)}));
  constexpr int kReloads = 10;
  for (int i = 1; i <= kReloads; ++i) {
    files_.write("c.toml", faults_config("pid != " + std::to_string(i % 2)));
    ASSERT_THAT(reload(), HasSubstr("reloaded"));
  }
  work.wait();
  // A sample that is being taken as the turn passes may go to both or to neither.
  EXPECT_NEAR(scrape().sum(kSamples), kRuns * kPages, kReloads);
}

TEST_F(ReloadTest, AWaitingProfileGoesOnOrIsRefused) {
  serve({"--config", files_.write("c.toml", faults_config("pid != 0"))});
  const std::string web = container("web");
  const Fd pull = ask("/debug/pprof/profile?seconds=4");
  std::ignore = scrape();
  fault(web, 10);
  files_.write("c.toml", faults_config("pid != 1"));
  ASSERT_THAT(reload(), HasSubstr("reloaded"));
  fault(web, 20);
  const Outcome json =
      run_bpfsamp({"report", files_.write("pull", read_reply(pull).body), "--format", "json"});
  EXPECT_EQ(parse_report(json.out).at(0).counted, 30U);

  const Fd refused = ask("/debug/pprof/profile?seconds=200");
  sync();
  files_.write("c.toml", faults_config("pid != 1") + "by = 'cpu'");
  ASSERT_THAT(reload(), HasSubstr("reloaded"));
  const Reply reply = read_reply(refused);
  EXPECT_EQ(reply.status, 503);
  EXPECT_THAT(reply.body, HasSubstr("ask again"));
}

}  // namespace
}  // namespace bpfsamp::test
