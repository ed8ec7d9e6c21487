// The package under Debian 13's systemd, beside container engines.

#include <fmt/core.h>

#include "deploy/rollout/node.h"

namespace bpfsamp::test {
namespace {

using testing::HasSubstr;

const std::string kInstall = "dpkg -i /tmp/bpfsamp_*.deb";
const std::string kUseKnownQueries =
    "install -D -m 644 " + kKnownQueries + " /etc/bpfsamp/bpfsamp.toml";
// Each query takes seconds to load.
const std::string kUseOnlyFaults =
    kUseKnownQueries + R"(; sed -i -n '/query.faults/,/^$/p' /etc/bpfsamp/bpfsamp.toml)";

std::string get(const std::string& path) {
  return on_node("curl -fsS 'http://localhost:9747" + path + "'");
}
Metrics scrape() {
  return whole_metrics([] { return get("/metrics"); });
}
std::string property(const std::string& name) {
  return on_node("systemctl show bpfsamp -P " + name);
}

class SystemdTest : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    copy_known_work();
    on_node("rm -rf /var/lib/bpfsamp");
    pipe_to_node("tar -C /tmp -x", "(cd " + packages() + " && tar -c *.deb)");
    on_node("apt-get install -y --reinstall /tmp/bpfsamp_*.deb");
  }

  void TearDown() override {
    if (HasFailure()) ADD_FAILURE() << on_node("journalctl -n 40 -u 'bpfsamp*'");
    on_node(
        "systemctl stop 'bpfsamp*'; systemctl reset-failed; rm -rf /etc/bpfsamp /var/lib/bpfsamp");
  }
};

// Shows that what the others expect is what root gets.
TEST_F(SystemdTest, UnconfinedRootHasEveryKindOfEventAndName) {
  on_node("systemd-run -u bpfsamp-root -p Type=notify bpfsamp serve --config " + kKnownQueries);
  expect_known_work(on_node, scrape);
}

TEST_F(SystemdTest, TheUnitHasThemTooAndKeepsThemOverARestart) {
  on_node(kUseKnownQueries + "; systemctl start bpfsamp");
  expect_known_work(on_node, scrape);
  on_node("systemctl restart bpfsamp");
  expect_kept_work(get(kKeptWork));
  EXPECT_THAT(on_node("bpfsamp report /var/lib/bpfsamp --format folded"),
              HasSubstr("main;spin_in_c"));
}

TEST_F(SystemdTest, TheUnitNamesTheContainersOfEachEngine) {
  on_node(kUseOnlyFaults + "; systemctl start bpfsamp containerd docker");
  pipe_to_node(R"(
      cat >/tmp/image.tar
      docker load </tmp/image.tar
      docker run -d -l com.docker.compose.project=shop -l com.docker.compose.service=cart \
        --network none --name on-docker localhost/known:1 stay
      podman load </tmp/image.tar
      podman run -d --network none --name on-podman localhost/known:1 stay
      ctr images import /tmp/image.tar
      ctr run -d localhost/known:1 on-containerd /known_stripped stay)",
               known_work_image("localhost/known:1"));
  const Metrics page = scrape();
  for (const char* name : {"on-docker", "on-podman"}) {
    EXPECT_EQ(touched_pages(
                  page, {{"host", "node-1"}, {"container", name}, {"image", "localhost/known:1"}}),
              20)
        << page.text;
  }
  EXPECT_EQ(touched_pages(page, {{"workload", "shop-cart"}}), 20);
  // ctr records the image only in containerd's database.
  EXPECT_EQ(touched_pages(page, {{"container", "on-containerd"}}), 20) << page.text;
  on_node(R"(
      docker rm -f on-docker
      podman rm -f on-podman
      ctr tasks rm -f on-containerd
      ctr containers rm on-containerd
      systemctl stop docker.socket docker containerd)");
}

TEST_F(SystemdTest, TheUnitFetchesDebugFilesIfItIsGivenAServer) {
  on_node(kUseOnlyFaults + R"(
      mv /usr/lib/debug /usr/lib/hidden
      install -D -m 644 /opt/known_work/known_debug /srv/buildid/3333333333333333/debuginfo
      systemctl set-environment DEBUGINFOD_URLS=file:///srv
      systemctl start bpfsamp
      systemctl unset-environment DEBUGINFOD_URLS
      /opt/known_work/known_stripped
      systemctl stop bpfsamp
      mv /usr/lib/hidden /usr/lib/debug)");
  EXPECT_THAT(on_node("bpfsamp report /var/lib/bpfsamp --format folded"), HasSubstr("main;touch"));
}

TEST_F(SystemdTest, ANewFileIsPickedUpAndABadOneFailsTheReload) {
  on_node("systemctl start bpfsamp");
  on_node("install -D -m 644 /usr/share/doc/bpfsamp/bpfsamp.toml /etc/bpfsamp/bpfsamp.toml");
  EXPECT_TRUE(in_time([] { return scrape().sum("bpfsamp_query_up", {{"query", "cpu"}}) == 1; }));
  EXPECT_TRUE(succeeds_on_node("systemctl reload bpfsamp"));
  on_node("echo 'frequncy = 9' >>/etc/bpfsamp/bpfsamp.toml");
  EXPECT_FALSE(succeeds_on_node("systemctl reload bpfsamp"));
  EXPECT_THAT(on_node("systemctl status -n 0 bpfsamp"), HasSubstr("'frequncy' is not a known key"));
  EXPECT_FALSE(succeeds_on_node("systemctl restart bpfsamp"));
}

TEST_F(SystemdTest, ThePackageRestartsOnUpgradeAndStopsOnRemoval) {
  on_node(kInstall);
  EXPECT_EQ(property("ActiveState"), "inactive");
  EXPECT_EQ(property("UnitFileState"), "disabled");
  on_node("systemctl enable --now bpfsamp");
  on_node(kInstall);
  // The old one would be "(deleted)".
  EXPECT_EQ(on_node("readlink /proc/" + property("MainPID") + "/exe"), "/usr/bin/bpfsamp");
  on_node("dpkg --remove bpfsamp");
  EXPECT_FALSE(succeeds_on_node("pgrep '^bpfsamp'"));
  EXPECT_TRUE(succeeds_on_node("test -d /var/lib/bpfsamp"));
  on_node("dpkg --purge bpfsamp");
  EXPECT_EQ(on_node("find /var/lib /var/cache /etc/systemd -maxdepth 3 -name 'bpfsamp*'"), "");
  on_node(kInstall);
}

}  // namespace
}  // namespace bpfsamp::test
