#include "host/containers/lasting_names.h"

#include <map>
#include <random>

#include <gtest/gtest.h>

namespace bpfsamp::containers {
namespace {

using Cases = std::map<std::string, std::string>;

TEST(LastingNames, PodsAreNamedAfterTheirWorkloads) {
  for (const auto& [pod, workload] : Cases{{"coredns-668d6bf9bc-7xkq2", "coredns"},
                                           {"cart-v2-5d78c9869-zzbvw", "cart-v2"},
                                           {"kube-proxy-x7k2p", "kube-proxy"},
                                           {"redis-6379-x7k2p", "redis-6379"},
                                           {"postgres-16-0", "postgres-16"},
                                           {"kafka-12", "kafka"},
                                           {"migrate-2-h9s4d", "migrate-2"},
                                           {"backup-29123460-h9s4d", "backup"},
                                           {"backup-29123460-3-h9s4d", "backup"},
                                           {"debug", ""},
                                           {"my-shell", ""},
                                           {"-0", ""},
                                           {"", ""}}) {
    EXPECT_EQ(workload_of_pod(pod), workload) << pod;
  }
  EXPECT_EQ(workload_of_static_pod("etcd-ip-10-0-1-23.ec2.internal", "IP-10-0-1-23"), "etcd");
  EXPECT_EQ(workload_of_static_pod("kube-apiserver-cp-1", "cp-1.example.com"), "kube-apiserver");
  EXPECT_EQ(workload_of_static_pod("etcd-cp-1", "other"), "");
}

// Names are made as the controllers make them.
TEST(LastingNames, AllPodsOfADeploymentOrCronJobHaveOneWorkloadAtAnyLength) {
  const std::string letters = "bcdfghjklmnpqrstvwxz2456789";
  std::mt19937 random(1);
  const auto pod_of = [&](const std::string& owner) {
    std::string pod = (owner + '-').substr(0, 58);
    for (int i = 0; i < 5; ++i) pod += letters[random() % letters.size()];
    return pod;
  };
  for (size_t size = 4; size <= 63; ++size) {
    const std::string name = "my-" + std::string(size - 3, 'a');
    for (int round = 0; round < 20; ++round) {
      std::string hash = std::to_string(random());
      for (char& digit : hash) digit = letters[digit % letters.size()];
      ASSERT_EQ(workload_of_pod(pod_of(name + '-' + hash)), name.substr(0, 58)) << hash;
      ASSERT_EQ(workload_of_pod(pod_of(name)), name.substr(0, 58));
      const std::string minutes = std::to_string(29'000'000 + (random() % 1'000'000));
      ASSERT_EQ(workload_of_pod(pod_of(name + '-' + minutes)), name.substr(0, 58));
    }
  }
}

TEST(LastingNames, UnitsLoseWhatChangesWithEachStartAndNothingElse) {
  const std::string id(64, 'e');
  const std::string uuid = "0d6a9c1e-52b7-4f30-9e1d-7c3b2a1f8e64";
  for (const auto& [unit, lasting] :
       Cases{{"session-1.scope", "session-*.scope"},
             {"session-c17.scope", "session-*.scope"},
             {"libpod-conmon-" + id + ".scope", "libpod-conmon-*.scope"},
             {"crio-conmon-" + id + ".scope", "crio-conmon-*.scope"},
             {id + "-5f0c2ab1d3e4f567.service", "*-*.service"},
             {"podman-4711.scope", "podman-*.scope"},
             {"podman-pause-5f0c2ab1.scope", "podman-pause-*.scope"},
             {"run-r" + id.substr(32) + ".scope", "run-*.scope"},
             {"run-u42.service", "run-*.service"},
             {"run-p812-i1113.service", "run-*.service"},
             {"app-gnome-firefox-2817.scope", "app-gnome-firefox-*.scope"},
             {"tmux-spawn-" + uuid + ".scope", "tmux-spawn-*.scope"},
             {"snap.lxd.lxc." + uuid + ".scope", "snap.lxd.lxc.*.scope"},
             {"sshd@3-10.0.0.1:22-10.0.0.9:50122.service", "sshd@*.service"},
             {"systemd-coredump@0-1234-0.service", "systemd-coredump@*.service"}}) {
    EXPECT_EQ(lasting_unit_name(unit), lasting);
  }
  for (const char* unit : {"init.scope", "user@1000.service", "postgresql@15-main.service",
                           "ceph-osd@3.service", "worker-1.scope", "app-1.service",
                           "run-backup.service", "session-manager.scope", "php8.2-fpm.service"}) {
    EXPECT_EQ(lasting_unit_name(unit), unit);
  }
}

}  // namespace
}  // namespace bpfsamp::containers
