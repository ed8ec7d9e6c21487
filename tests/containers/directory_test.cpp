#include "host/containers/directory.h"

#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/files.h"
#include "base/time.h"
#include "support/cgroup.h"
#include "support/paths.h"
#include "support/results.h"

namespace bpfsamp::containers {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

const std::string kId = "3f1c9a7be2d04c58a6b1f0e9d8c7b6a5948372615a4b3c2d1e0f9a8b7c6d5e4f";
const std::string kUid = "0d6a9c1e-52b7-4f30-9e1d-7c3b2a1f8e64";
const std::string kSliceUid = "0d6a9c1e_52b7_4f30_9e1d_7c3b2a1f8e64";
const std::string kPodSlice =
    "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" + kSliceUid + ".slice";

class DirectoryTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!test::can_make_cgroups()) GTEST_SKIP() << "cannot make cgroups";
    top_.emplace();
    directory_ = test::must(Directory::create(host_.path(), "node-1"));
    directory_->update();
  }

  uint64_t make(const std::string& path) { return test::cgroup_id(top_->make(path)); }
  Names names_at(const std::string& path) { return directory_->names(make(path)); }

  // container|image|namespace/pod|unit
  std::string summary(const std::string& path) {
    const Names names = names_at(path);
    return fmt::format("{}|{}|{}/{}|{}", names.container, names.image, names.pod_namespace,
                       names.pod, names.unit);
  }

  // As the sampler does it: only when the descriptor says so.
  bool announces(uint64_t id) {
    return test::eventually([&] {
      pollfd source{directory_->poll_fd(), POLLIN};
      return poll(&source, 1, 0) > 0 && std::ranges::count(directory_->update(), id) > 0;
    });
  }

  std::string write_docker(const std::string& store = "var/lib/docker") {
    return host_.write(store + "/containers/" + kId + "/config.v2.json",
                       R"({"Name": "/web", "Config": {"Image": "nginx:1.25", "Labels": null}})");
  }

  test::TempDir host_;
  std::optional<test::TestCgroup> top_;
  std::unique_ptr<Directory> directory_;
};

TEST_F(DirectoryTest, EveryKubeletLayoutGivesTheSamePodAndContainer) {
  const std::string pod_directory = "kubepods/burstable/pod" + kUid;
  for (const std::string& path : {
           kPodSlice + "/cri-containerd-" + kId + ".scope",
           kPodSlice + "/crio-" + kId + ".scope/container",
           kPodSlice + "/docker-" + kId + ".scope/init",
           "kubepods.slice/kubepods-pod" + kSliceUid + ".slice/crio-" + kId + ".scope",
           "kubelet.slice/kubelet-kubepods-besteffort-pod" + kSliceUid + ".slice/crio-" + kId +
               ".scope",
           pod_directory + '/' + kId,
           pod_directory + "/crio-" + kId,
           "kubepods/pod" + kUid + '/' + kId,
           "system.slice/containerd.service/kubepods-burstable-pod" + kSliceUid +
               ".slice:cri-containerd:" + kId,
       }) {
    const Names names = names_at(path);
    EXPECT_EQ(names.container_id, kId) << path;
    EXPECT_EQ(names.pod_uid, kUid) << path;
    EXPECT_EQ(summary(path), "3f1c9a7be2d0||/" + kUid + '|') << path;
  }
}

TEST_F(DirectoryTest, ReadsThePathsOfOtherRuntimes) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"system.slice/docker-" + kId + ".scope", "3f1c9a7be2d0||/|"},
      {"docker/" + kId + "/a/b", "3f1c9a7be2d0||/|"},
      {"docker/buildkit/x7k2", "||/|"},
      {"machine.slice/libpod-" + kId + ".scope/container", "3f1c9a7be2d0||/|"},
      {"machine.slice/machine-libpod_pod_" + kId + ".slice", "||/|"},
      {"libpod_parent/libpod-" + kId, "3f1c9a7be2d0||/|"},
      {"libpod_parent/conmon-" + kId, "||/|"},
      {"machine.slice/libpod-conmon-" + kId + ".scope", "||/|libpod-conmon-*.scope"},
      {"system.slice/web.service/libpod-payload-" + kId, "3f1c9a7be2d0||/|web.service"},
      {"machine.slice/machine-my\\x2dbox.scope/payload", "my-box||/|machine-my\\x2dbox.scope"},
      {"machine.slice/systemd-nspawn@box.service/payload/system.slice/cron.service",
       "box||/|cron.service"},
      {"lxc.payload.alpine-1/init", "alpine-1||/|"},
      {"lxc.monitor.alpine-1", "||/|"},
      {"lxc/old", "old||/|"},
      {"user.slice/user-7.slice/user@7.service/app.slice/vim.scope", "||/|vim.scope"},
      {"system.slice/run-docker-" + kId + ".mount", "||/|run-docker-*.mount"},
  };
  for (const auto& [path, expected] : cases) EXPECT_EQ(summary(path), expected) << path;
}

TEST_F(DirectoryTest, NamesDockerContainersWhereverTheirFilesAre) {
  host_.write("etc/passwd", "root:x:0:0::/root:/bin/sh\nann:x:1000:1000::/home/ann:/bin/sh\n");
  host_.write("etc/docker/daemon.json", R"({"data-root": "/data"})");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"var/lib/docker", "docker/" + kId + "/child"},
      {"data", "system.slice/docker-" + kId + ".scope"},
      {"home/ann/.local/share/docker", "user.slice/user-1000.slice/docker-" + kId + ".scope"}};
  for (const auto& [store, path] : cases) {
    const std::string file = write_docker(store);
    EXPECT_EQ(summary(path), "web|nginx:1.25|/|") << store;
    unlink(file.c_str());
  }
}

TEST_F(DirectoryTest, NamesContainerdPods) {
  host_.write("run/containerd/io.containerd.runtime.v2.task/k8s.io/" + kId + "/config.json",
              R"({"annotations": {"io.kubernetes.cri.container-name": "api",
                  "io.kubernetes.cri.image-name": "api:7", "io.kubernetes.cri.sandbox-name": "cart-0",
                  "io.kubernetes.cri.sandbox-namespace": "shop"}})");
  EXPECT_EQ(summary(kPodSlice + "/cri-containerd-" + kId + ".scope"), "api|api:7|shop/cart-0|");
}

TEST_F(DirectoryTest, NamesCrioPodsAndKeepsTheirMonitorsOutOfTheContainer) {
  host_.write("run/containers/storage/overlay-containers/" + kId + "/userdata/config.json",
              R"({"annotations": {"io.kubernetes.container.name": "api",
                  "io.kubernetes.cri-o.ImageName": "api:7", "io.kubernetes.pod.name": "cart-0",
                  "io.kubernetes.pod.namespace": "shop"}})");
  host_.write("var/log/pods/shop_cart-0_" + kUid + "/api/0.log", "");
  EXPECT_EQ(summary(kPodSlice + "/crio-" + kId + ".scope/container"), "api|api:7|shop/cart-0|");
  EXPECT_EQ(summary("kubepods/pod" + kUid + "/crio-conmon-" + kId), "||shop/cart-0|");
}

TEST_F(DirectoryTest, NamesPodmanContainersFromBothIndexes) {
  for (const std::string index : {"containers.json", "volatile-containers.json"}) {
    const std::string file =
        host_.write("var/lib/containers/storage/overlay-containers/" + index,
                    R"([7, {"id": "x"}, {"id": ")" + kId +
                        R"(", "names": ["db"], "metadata": "{\"image-name\": \"postgres:16\"}"}])");
    EXPECT_EQ(summary(index + "/libpod-" + kId + ".scope"), "db|postgres:16|/|");
    unlink(file.c_str());
  }
}

TEST_F(DirectoryTest, NamesAnyRuntimeFromTheKubeletsLogsEvenWithACutId) {
  host_.write("var/log/containers/cart-0_shop_side-car-" + kId.substr(0, 40) + ".log", "");
  EXPECT_EQ(summary("kubepods/pod" + kUid + '/' + kId), "side-car||shop/cart-0|");
}

TEST_F(DirectoryTest, APodsSandboxAndWorkloadAreKnownFromTheKubeletsLogsAlone) {
  host_.write("var/log/pods/shop_cart-668d6bf9bc-7xkq2_" + kUid + "/api/0.log", "");
  const std::string sandbox = kPodSlice + "/cri-containerd-" + kId + ".scope";
  EXPECT_EQ(summary(sandbox), "POD||shop/cart-668d6bf9bc-7xkq2|");
  EXPECT_EQ(names_at(sandbox).workload, "cart");
  const std::string hash(32, 'f');
  host_.write("var/log/pods/kube-system_etcd-node-1_" + hash + "/etcd/0.log", "");
  EXPECT_EQ(names_at("kubepods/pod" + hash).workload, "etcd");
}

TEST_F(DirectoryTest, GeneratedIdsStayOutOfNamesButStillSelect) {
  struct Case {
    std::string name;
    std::string labels;
    std::string expected;
  };
  for (int number = 0;
       const Case& each : std::vector<Case>{
           {"shop-web-1",
            R"("com.docker.compose.project": "shop", "com.docker.compose.service": "web")",
            "shop-web-1|shop-web"},
           {"shop-web-run-3f1c9a7be2d0", "", "shop-web-run-*|"},
           {"shop_db.2.u7gq0x",
            R"("com.docker.swarm.service.name": "shop_db", "com.docker.swarm.task.id": "u7gq0x")",
            "shop_db.2.*|shop_db"},
           {"redis-" + kUid, "", "redis-*|"},
           {"3f1c9a7be2d0-infra", "", "POD|"},
           {kUid, "", kUid + '|'}}) {
    host_.write("var/lib/docker/containers/" + kId + "/config.v2.json",
                fmt::format(R"({{"Name": "/{}", "Config": {{"Labels": {{{}}}}}}})", each.name,
                            each.labels));
    const Names names = names_at(fmt::format("{}/{}", ++number, kId));
    EXPECT_EQ(names.container + '|' + names.workload, each.expected);
    for (const std::string& pattern : {each.name, names.container}) {
      EXPECT_TRUE(Selectors{.containers = {pattern}}.select(names)) << pattern;
    }
  }
  const Names login = names_at("user.slice/session-4.scope");
  for (const std::string& pattern : {std::string("session-4.scope"), login.unit}) {
    EXPECT_TRUE(Selectors{.units = {pattern}}.select(login)) << pattern;
  }
}

TEST_F(DirectoryTest, NamesContainersWithoutAHexadecimalId) {
  const std::string space = std::filesystem::path(top_->path()).filename();
  host_.write("run/containerd/io.containerd.runtime.v2.task/" + space + "/redis/config.json", "{}");
  host_.write("run/crun/solo/status", "{}");
  EXPECT_EQ(summary("redis/child"), "redis||/|");
  EXPECT_EQ(summary("any/solo"), "solo||/|");
  EXPECT_EQ(summary("any/redis"), "||/|");
}

TEST_F(DirectoryTest, DamagedFilesLeaveTheShortId) {
  int number = 0;
  const auto check = [&] {
    EXPECT_EQ(names_at(fmt::format("{}/{}", ++number, kId)).container, "3f1c9a7be2d0");
  };
  const std::string file = "var/lib/docker/containers/" + kId + "/config.v2.json";
  for (const std::string& text :
       {std::string(R"({"Name": "/we)"), std::string(R"({"Name": 5, "Config": []})"),
        std::string(5000, '[') + std::string(5000, ']')}) {
    host_.write(file, text);
    check();
  }
  unlink((host_ / file).c_str());
  ASSERT_EQ(mkfifo((host_ / file).c_str(), 0600), 0);
  check();
}

TEST_F(DirectoryTest, LateNamesArriveReachChildrenAndThenStay) {
  const uint64_t child = make("docker/" + kId + "/child");
  ASSERT_TRUE(announces(child));
  EXPECT_EQ(directory_->names(child).container, "3f1c9a7be2d0");
  const std::string file = write_docker();
  ASSERT_TRUE(announces(child));
  EXPECT_EQ(directory_->names(child).container, "web");
  unlink(file.c_str());
  EXPECT_EQ(names_at("docker/" + kId + "/later").container, "web");
}

TEST_F(DirectoryTest, ARemovedCgroupKeepsItsNamesUntilItIsForgotten) {
  const uint64_t first = make("lxc.payload.box");
  ASSERT_TRUE(announces(first));
  const uint64_t before_ns = monotonic_ns();
  ASSERT_EQ(rmdir((top_->path() + "/lxc.payload.box").c_str()), 0);
  const uint64_t second = make("lxc.payload.box");
  ASSERT_TRUE(announces(second));
  directory_->forget_removed(before_ns);
  EXPECT_EQ(directory_->names(first).container, "box");
  directory_->keep(first);
  directory_->forget_unkept(monotonic_ns());
  EXPECT_EQ(directory_->names(first).container, "box");
  directory_->forget_removed(monotonic_ns());
  EXPECT_EQ(directory_->names(first), Names{});
  EXPECT_EQ(directory_->names(second).container, "box");
}

TEST_F(DirectoryTest, RemovedCgroupsLeaveNoWatches) {
  std::vector<std::string> inodes;
  for (int i = 0; i < 20; ++i) {
    const uint64_t id = make("brief");
    EXPECT_THAT(directory_->update(), Contains(id));
    inodes.push_back(fmt::format(" ino:{:x} ", id));
    rmdir((top_->path() + "/brief").c_str());
  }
  directory_->update();
  std::string watches;
  for (const std::string& fd : list_directory("/proc/self/fdinfo")) {
    watches += read_file("/proc/self/fdinfo/" + fd).value_or("");
  }
  EXPECT_THAT(watches, HasSubstr(fmt::format(" ino:{:x} ", test::cgroup_id(top_->path()))));
  for (const std::string& inode : inodes) EXPECT_THAT(watches, Not(HasSubstr(inode)));
}

TEST_F(DirectoryTest, SelectsByNameIdGlobAndAncestor) {
  host_.write("var/log/containers/cart-0_shop_api-" + kId + ".log", "");
  const Names inner =
      names_at(kPodSlice + "/crio-" + kId + ".scope/lxc.payload.inner/a\\x2db.service");
  for (const char* pattern : {"api", "a*", "3f1c", "3F1C9A", "inner", "x, api"}) {
    EXPECT_TRUE(Selectors{.containers = {pattern}}.select(inner)) << pattern;
  }
  for (const char* pattern : {"ap", "3f", "f1c9", "", ","}) {
    EXPECT_FALSE(Selectors{.containers = {pattern}}.select(inner)) << pattern;
  }
  for (const char* pattern : {"shop/cart-*", "*/cart-0", "cart-0", "shop/*", "0d6a9c1e"}) {
    EXPECT_TRUE(Selectors{.pods = {pattern}}.select(inner)) << pattern;
  }
  EXPECT_FALSE(Selectors{.pods = {"other/cart-0"}}.select(inner));
  for (const char* pattern : {"a\\x2db", "a*.service", "kubepods.slice"}) {
    EXPECT_TRUE(Selectors{.units = {pattern}}.select(inner)) << pattern;
  }
  EXPECT_FALSE((Selectors{{"*"}, {"*/*"}, {"*"}}.select(names_at("plain"))));
}

TEST_F(DirectoryTest, ASelectorThatMatchesNothingListsWhatRuns) {
  make("lxc.payload.0-postgres");
  EXPECT_TRUE(directory_->require_match({.containers = {"0-post*"}}));
  const std::string error =
      test::error_of(directory_->require_match({.containers = {"0-postgers"}}));
  EXPECT_THAT(
      error,
      HasSubstr("no container matches '0-postgers'; did you mean '0-postgres'? running: 0-"));
}

TEST_F(DirectoryTest, OpensACgroupByEitherPath) {
  const std::string relative = names_at("one").cgroup;
  for (const std::string& path : {top_->path() + "/one", relative, relative.substr(1) + '/'}) {
    const OpenCgroup opened = test::must(open_cgroup(path));
    EXPECT_TRUE(opened.is_v2);
    EXPECT_EQ(test::cgroup_id(fmt::format("/proc/self/fd/{}", opened.directory.get())),
              make("one"));
  }
  for (const std::string& path : {host_.path(), relative + "/cgroup.procs", relative + "/two"}) {
    EXPECT_THAT(test::error_of(open_cgroup(path)), HasSubstr("there is no cgroup"));
  }
}

}  // namespace
}  // namespace bpfsamp::containers
