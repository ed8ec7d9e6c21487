// The shipped unit under this machine's own systemd, in a guest that holds little else.

#include <filesystem>

#include <fmt/core.h>

#include "base/text.h"
#include "deploy/known_work.h"
#include "guest/harness/fixture.h"
#include "support/paths.h"

namespace bpfsamp::test {
namespace {

using testing::HasSubstr;

const std::string kSystemd = "/lib/systemd/systemd";
const std::string kConfig = "/etc/bpfsamp/bpfsamp.toml";

class UnitTest : public GuestFixture {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(kSystemd)) GTEST_SKIP() << "systemd is not installed";
    const std::string units = source_path("tests/deploy/units");
    const std::string encodings(
        trim(run({"/usr/bin/python3", "-c", "import encodings; print(*encodings.__path__)"}).out));
    const std::string http(
        trim(shell("/sbin/ldconfig -p | sed -n '/libmicrohttpd.so.12 /s/.*=> //p'").out));
    GuestOptions options{.kernel = "6.12",
                         .files = {kSystemd, "/bin/systemctl", "/bin/systemd-sysusers",
                                   "/usr/bin/python3", encodings, http, units, known_work_folder(),
                                   source_path("tools/deploy"), source_path("tools/install")},
                         .more = {"--append", fmt::format("rdinit={} systemd.unit=guest.service "
                                                          "SYSTEMD_UNIT_PATH={}:/etc/units",
                                                          kSystemd, units)}};
    if (const std::string executor = kSystemd + "-executor"; std::filesystem::exists(executor))
      options.files.push_back(executor);
    use_guest(options);
    if (IsSkipped()) return;
    change(fmt::format(R"(
        mkdir -p /opt /var/lib /etc/bpfsamp /etc/units/bpfsamp.service.d
        chmod 1777 /tmp
        ln -sfn {0} /opt/known_work
        systemd-sysusers {1}/install/sysusers.conf
        cp {1}/deploy/bpfsamp.service /etc/units
        printf '[Service]\nStandardOutput=append:/tmp/log' >/etc/units/bpfsamp.service.d/log.conf
        systemctl daemon-reload)",
                       known_work_folder(), source_path("tools")),
           "systemctl stop bpfsamp; systemctl reset-failed; rm -f /tmp/log " + kConfig);
  }

  void TearDown() override {
    if (HasFailure()) ADD_FAILURE() << guest().shell("cat /tmp/log").out;
    GuestFixture::TearDown();
  }

  int systemctl(const std::string& verb) {
    return guest().run({"systemctl", verb, "bpfsamp"}).status;
  }
  std::string property(const std::string& name) {
    return std::string(trim(sh("systemctl show bpfsamp -P " + name)));
  }
  Metrics scrape() {
    return whole_metrics([this] { return sh("wget -qO- http://127.0.0.1:9747/metrics"); });
  }
};

TEST_F(UnitTest, HasEveryKindOfEventAndName) {
  sh("cp " + kKnownQueries + ' ' + kConfig);
  ASSERT_EQ(systemctl("start"), 0);
  const std::string status = sh("cat /proc/" + property("MainPID") + "/status");
  EXPECT_THAT(status, testing::AllOf(HasSubstr("Seccomp:\t2"), testing::Not(HasSubstr("Uid:\t0"))));
  expect_known_work([this](const std::string& script) { return sh(script); },
                    [this] { return scrape(); });
}

TEST_F(UnitTest, ReloadsAndStartsFailWhenTheConfigurationIsBad) {
  ASSERT_EQ(systemctl("start"), 0);
  guest().write(kConfig, "[query.new]");
  EXPECT_EQ(systemctl("reload"), 0);
  EXPECT_EQ(scrape().sum("bpfsamp_query_up", {{"query", "new"}}), 1);

  guest().write(kConfig, "frequncy = 9");
  EXPECT_NE(systemctl("reload"), 0);
  EXPECT_THAT(property("StatusText"), HasSubstr("'frequncy' is not a known key"));
  EXPECT_EQ(scrape().sum("bpfsamp_query_up", {{"query", "new"}}), 1);
  EXPECT_NE(systemctl("restart"), 0);
  EXPECT_EQ(property("SubState"), "failed");
}

TEST_F(UnitTest, IsNotRestartedIfThisHostCanRunNoQuery) {
  guest().write(kConfig, "event = 'cycles'");
  EXPECT_NE(systemctl("start"), 0);
  EXPECT_THAT(sh("cat /tmp/log"), HasSubstr("no PMU"));
  EXPECT_EQ(property("SubState"), "failed");
}

}  // namespace
}  // namespace bpfsamp::test
