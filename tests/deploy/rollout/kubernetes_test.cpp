// The DaemonSet, rolled out as its own comments say.

#include <memory>

#include <fmt/core.h>

#include "deploy/rollout/cluster.h"

namespace bpfsamp::test {
namespace {

using testing::HasSubstr;
using testing::Not;

// The commands at the top of the file.
std::string rollout_commands() {
  return fmt::format("cp {} .; sed -n 's/^#   //p' daemonset.yml | bash -e 2>&1",
                     source_path("tools/deploy/daemonset.yml"));
}

// What the last stage of the Containerfile makes.
std::string own_image() {
  const std::string step = here("tac " + source_path("tools/deploy/Containerfile") +
                                " | sed '/^RUN/q' | tac | sed 's/^RUN//; /^ENTRYPOINT/,$d'");
  return fmt::format("{} | {} localhost/bpfsamp:latest bpfsamp",
                     in_release("bookworm", "(" + step + R"() >&2
                         tar -C / -c --one-file-system --exclude ./usr/share/doc --exclude ./usr/share/locale \
                           --exclude ./usr/share/man --exclude ./var/cache .)"),
                     source_path("tests/deploy/rollout/make_image"));
}

TEST(OldKubernetes, TakesTheDaemonSet) {
  const Cluster cluster("kubernetes-old");
  EXPECT_THAT(cluster.sh(rollout_commands()), HasSubstr("daemonset.apps/bpfsamp created"));
  EXPECT_THAT(
      cluster.sh("kubectl -n bpfsamp get daemonset bpfsamp -o jsonpath={.spec.template}"),
      testing::AllOf(HasSubstr("apparmor.security.beta"), Not(HasSubstr("appArmorProfile"))));
}

// The tests share one rollout, and each leaves it running.
class KubernetesTest : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    copy_known_work();
    cluster = std::make_unique<Cluster>("kubernetes");
    cluster->add_node();
    pipe_to_node("rm -rf /var/lib/bpfsamp; ctr -n k8s.io images import -", own_image());
    pipe_to_node("ctr -n k8s.io images import -", known_work_image("localhost/known:1"));
    cluster->sh(rollout_commands());
    cluster->add_prometheus();
  }
  static void TearDownTestSuite() { cluster.reset(); }

  void SetUp() override { await_rollout(); }
  void TearDown() override {
    if (!HasFailure()) return;
    ADD_FAILURE() << kubectl("describe pods") << on_node("tail -n 30 /var/log/pods/bpfsamp_*/*/*");
  }

  static std::string kubectl(const std::string& arguments) {
    return cluster->sh("kubectl -n bpfsamp " + arguments);
  }
  static void await_rollout() { kubectl("rollout status daemonset bpfsamp --timeout 9m"); }
  static std::string pod(const std::string& field) {
    return kubectl("get pods -o jsonpath='{.items[*]." + field + "}'");
  }

  // Puts what a command writes under the shipped options, in place of the queries.
  static void configure(const std::string& queries) {
    cluster->sh(fmt::format(R"(
        {{ sed -n '/^    listen/,/^$/p' daemonset.yml; {}; }} >bpfsamp.toml
        kubectl -n bpfsamp create configmap bpfsamp --from-file bpfsamp.toml --dry-run=client -o yaml | kubectl replace -f -)",
                            queries));
  }

  static std::string curl(const std::string& path) {
    return fmt::format(
        "curl -fsS --cacert /dev/stdin --oauth2-bearer {} --resolve bpfsamp:9747:{} "
        "'https://bpfsamp:9747{}'",
        cluster->sh("cat token"), pod("status.podIP"), path);
  }
  static std::string get(const std::string& path) {
    return pipe_to_node(curl(path), "cat " + cluster->files() / "tls.crt");
  }
  static Metrics scrape() {
    return whole_metrics([] { return get("/metrics"); });
  }
  static bool prometheus_finds(const std::string& expression) {
    return in_time([&] { return !cluster->ask_prometheus(expression).empty(); });
  }

  static inline std::unique_ptr<Cluster> cluster;
};

TEST_F(KubernetesTest, PrometheusFindsThePodAndScrapesIt) {
  EXPECT_TRUE(prometheus_finds("bpfsamp_build_info{instance='node-1'}"));
  EXPECT_TRUE(prometheus_finds("bpfsamp_samples_total{unit='kubelet.service'} > 0"));
  EXPECT_EQ(on_node("ps -o user= -C bpfsamp-names"), "nobody");
}

TEST_F(KubernetesTest, AnEditedConfigMapGivesEveryKindOfEventAndName) {
  const std::string first_pod = pod("metadata.name");
  configure("sed 's|:/opt|:/proc/1/root/opt|' " + known_work_folder() + "/queries.toml");
  ASSERT_TRUE(prometheus_finds("bpfsamp_query_up{query='usdt'}"));
  expect_known_work(on_node, scrape);
  cluster->sh(R"(
      kubectl create namespace shop
      kubectl -n shop create deployment cart --image localhost/known:1 -- /known_stripped stay
      kubectl -n shop rollout status deployment cart --timeout 9m)");
  const Metrics page = scrape();
  EXPECT_EQ(touched_pages(page, {{"host", "node-1"},
                                 {"workload", "cart"},
                                 {"container", "known"},
                                 {"image", "localhost/known:1"}}),
            20)
      << page.text;
  EXPECT_EQ(pod("metadata.name"), first_pod);
  EXPECT_EQ(pod("status.containerStatuses[0].restartCount"), "0");

  configure("echo '[query.clock]'");
  kubectl("delete pod " + first_pod);
  await_rollout();
  expect_kept_work(get(kKeptWork));
}

TEST_F(KubernetesTest, ARenewedSecretIsPickedUp) {
  const std::string first_pod = pod("metadata.name");
  cluster->sh(R"(
      kubectl -n bpfsamp delete secret bpfsamp
      sed -n '/openssl req/,/create secret/s/^#   //p' daemonset.yml | bash -e)");
  const std::string certificate = cluster->sh("cat tls.crt");
  EXPECT_TRUE(in_time(
      [&] { return succeeds_on_node("echo '" + certificate + "' | " + curl("/metrics")); }));
  EXPECT_EQ(pod("metadata.name"), first_pod);
}

TEST_F(KubernetesTest, ABadConfigurationStopsTheRollout) {
  configure("echo 'frequncy = 9'");
  kubectl("rollout restart daemonset bpfsamp");
  EXPECT_TRUE(in_time([] {
    return pod("status.containerStatuses[0].lastState.terminated.message").find("'frequncy'") !=
           std::string::npos;
  }));
  // The controller goes on to another node only when this one is available.
  EXPECT_EQ(
      kubectl("get daemonset bpfsamp -o jsonpath='{.status.updatedNumberScheduled} "
              "{.status.numberReady} "
              "{.status.numberUnavailable} {.spec.updateStrategy.rollingUpdate.maxUnavailable}'"),
      "1 0 1 1");
  EXPECT_THAT(kubectl("rollout status daemonset bpfsamp --watch=false"), HasSubstr("Waiting"));
  configure("echo '[query.cpu]'");
  kubectl("rollout restart daemonset bpfsamp");
  await_rollout();
}

}  // namespace
}  // namespace bpfsamp::test
