#include <csignal>
#include <filesystem>

#include <fmt/core.h>

#include "base/socket_address.h"
#include "base/text.h"
#include "fixture.h"

namespace bpfsamp::test {
namespace {

class ContainersTest : public ServeTest {
 protected:
  [[nodiscard]] Arguments count(const Arguments& options) const {
    return command("run") + kCountFaults + options + Arguments{"--format", "folded", "--"};
  }

  [[nodiscard]] std::string relative(const std::string& cgroup) const {
    return cgroup.substr(top_->path().rfind('/'));
  }

  // Runs /app in a real container. On a hybrid host crun needs to be shown a pure v2 one.
  Arguments crun(const std::string& name, const std::string& which, const std::string& amount) {
    const std::string cgroup = container(name);
    std::filesystem::create_directories(files_ / (name + "/rootfs"));
    std::filesystem::copy(burn(which), files_ / (name + "/rootfs/app"));
    files_.write(name + "/config.json",
                 fmt::format(R"({{"ociVersion": "1.0.0", "root": {{"path": "rootfs"}},
        "process": {{"cwd": "/", "user": {{"uid": 0, "gid": 0}}, "args": ["/app", {}]}},
        "mounts": [{{"destination": "/proc", "type": "proc", "source": "proc"}},
                   {{"destination": "/dev", "type": "tmpfs", "source": "tmpfs"}}],
        "linux": {{"cgroupsPath": "{}", "namespaces": [{{"type": "pid"}}, {{"type": "mount"}},
                  {{"type": "cgroup"}}, {{"type": "network"}}]}}}})",
                             amount, relative(cgroup)));
    return {
        "unshare",
        "-m",
        "sh",
        "-c",
        R"(umount -l /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && exec crun --root "$0/state" run -b "$0" "$1")",
        files_ / name,
        name};
  }
};

TEST_F(ContainersTest, TwoRealContainersWithOnePathEachGetTheirOwnNames) {
  REQUIRE_PROGRAM("crun");
  if (run({"unshare", "-mpnCf", "true"}).status != 0) GTEST_SKIP() << "cannot make namespaces";
  const Child web(crun("web", "alpha", R"("spin", "60000")"));
  const Child db(crun("db", "beta", R"("spin", "60000")"));
  const auto sample = [this](const Arguments& options) {
    return run(command("run") + options +
               Arguments{"-e", "cpu-clock", "-d", "0.3", "--by", "container,dso,sym", "--format",
                         "folded"})
        .out;
  };
  std::string both;
  EXPECT_TRUE(eventually([&] {
    both = sample({});
    return both.find("web;app;hot_alpha ") != std::string::npos &&
           both.find("db;app;hot_beta ") != std::string::npos;
  })) << both
      << web.err();
  EXPECT_THAT(both, AllOf(Not(HasSubstr("web;app;hot_beta")), Not(HasSubstr("db;app;hot_alpha"))));
  for (const Arguments& only_db :
       {Arguments{"--container", "db"}, Arguments{"--filter", "image ~ \"db:*\""}}) {
    EXPECT_THAT(sample(only_db),
                AllOf(HasSubstr("hot_beta"), Not(HasSubstr("web")), Not(HasSubstr("alpha"))));
  }
}

TEST_F(ContainersTest, PodsAndUnitsSelectUnderBothKubeletDrivers) {
  const std::string uid = "0d6a9c1e-52b7-4f30-9e1d-7c3b2a1f8e64";
  const std::string first(64, '1');
  const std::string second(64, '2');
  files_.write("var/log/containers/cart-0_shop_api-" + first + ".log", "");
  files_.write("var/log/containers/cart-1_test_api-" + second + ".log", "");
  const Arguments work = {
      "sh",
      "-c",
      R"(for c; do sh -c 'echo $$ > $1/cgroup.procs; exec $0 fault 10' $0 $c; done)",
      burn(),
      top_->make("kubepods/besteffort/pod" + uid + '/' + first),
      top_->make("kubepods.slice/kubepods-pod" + std::string(32, 'f') + ".slice/crio-" + second +
                 ".scope/container"),
      top_->make("system.slice/cron.service/child")};
  const auto rows = [&](const Arguments& scope) {
    const Outcome outcome =
        run(count(scope + Arguments{"--by", "namespace,pod,container,unit"}) + work);
    return outcome.status == 0 ? outcome.out : outcome.err;
  };
  EXPECT_EQ(rows({"--pod", "shop/cart-*"}), "shop;cart-0;api;[none] 10\n");
  EXPECT_EQ(rows({"--container", "2222"}), "test;cart-1;api;[none] 10\n");
  EXPECT_EQ(rows({"--unit", "cron"}), "[none];[none];[none];cron.service 10\n");
  EXPECT_EQ(rows({"--filter", "namespace == \"test\""}), "test;cart-1;api;[none] 10\n");
  EXPECT_THAT(rows({"--pod", "shop/kart"}),
              AllOf(HasSubstr("no pod matches"), HasSubstr("shop/cart-0")));
}

TEST_F(ContainersTest, HostAndWorkloadAreKeysAndFilters) {
  const Arguments work = in_cgroup(pod("cart-668d6bf9bc-7xkq2", "cart:7"), {burn(), "fault", "10"});
  const auto rows = [&](const Arguments& options) { return run(count(options) + work).out; };
  EXPECT_EQ(rows({"--by", "host"}), this_host_name() + " 10\n");
  EXPECT_EQ(rows({"--host-name", "node-1", "--by", "workload,host,image,container", "--filter",
                  R"(host ~ "node-*" && workload == "cart")"}),
            "cart;node-1;cart:7;app 10\n");
  EXPECT_EQ(rows({"--host-name", "node-1", "--filter", R"(host != "node-1")"}), "");
  EXPECT_EQ(rows({"--filter", R"(workload == "search")"}), "");
  EXPECT_THAT(run(command("stat") +
                  Arguments{"-e", "page-faults", "--host-name", "node-1", "--by", "host,workload",
                            "--format", "folded", "--"} +
                  work)
                  .out,
              HasSubstr("node-1;cart "));
}

TEST_F(ContainersTest, ServeKeepsReleasesApartAndGivesOneSeriesToEachKindOfScope) {
  serve(kCountFaults + Arguments{"--host-name", "node-1"});
  const Fd pull = ask("/debug/pprof/profile?host=node-*&workload=cart&image=*:8");
  const Fd elsewhere = ask("/debug/pprof/profile?host=node-2");
  sync();
  fault(pod("cart-668d6bf9bc-7xkq2", "cart:7"), 1);
  fault(pod("cart-5d78c9869d-zzbvw", "cart:8"), 20);
  fault(pod("search-5d78c9869d-h9s4d", "search:8"), 300);
  for (const char digit : {'1', '2'}) {
    fault(top_->make(fmt::format("user.slice/session-{}.scope", digit)), 2);
    fault(top_->make("machine.slice/libpod-conmon-" + std::string(64, digit) + ".scope"), 3);
  }
  const Metrics page = scrape();
  EXPECT_EQ(page.sum(kSamples, {{"workload", "cart"}}), 21);
  EXPECT_EQ(page.sum(kSamples, {{"image", "cart:7"}}), 1);
  EXPECT_EQ(page.sum(kSamples, {{"unit", "session-*.scope"}}), 4);
  EXPECT_EQ(page.sum(kSamples, {{"unit", "libpod-conmon-*.scope"}}), 6);
  EXPECT_EQ(page.all(kSamples).size(), 5);
  server_->signal(SIGTERM);
  const auto rows = [this](const Fd& request) {
    return run_bpfsamp({"report", files_.write("p.pb.gz", read_reply(request).body), "--by",
                        "host,workload,image", "--filter", R"(host ~ "node*")", "--format",
                        "folded"})
        .out;
  };
  EXPECT_EQ(rows(pull), "node-1;cart;cart:8 20\n");
  EXPECT_EQ(rows(elsewhere), "");
}

TEST_F(ContainersTest, InAPidNamespaceItReportsItsOwnViewOfPids) {
  const std::string script =
      R"(unshare -pf sh -c 'read -r pid rest < /proc/self/stat; echo $pid; exec $0 fault 10' $0)";
  const Outcome outcome =
      run(Arguments{"unshare", "-pf", "--mount-proc"} + count({"--by", "container,pid,sym"}) +
          in_cgroup(container("web"), {"sh", "-c", script, burn()}));
  EXPECT_EQ(outcome.out, fmt::format("web;{};hot_alpha 10\n", trim(outcome.err)));
}

TEST_F(ContainersTest, InACgroupNamespaceItNamesOthersThroughTheHostsMount) {
  const Child web(in_cgroup(container("web"),
                            {"sh", "-c", "while :; do $0 fault 1; sleep 0.02; done", burn()}));
  const std::string own = container("profiler");
  const Arguments sample = count({"--by", "container,sym"}) + Arguments{"sleep", "0.5"};
  const Outcome outcome = run(in_cgroup(own, Arguments{"unshare", "-C"} + sample));
  EXPECT_THAT(outcome.out, HasSubstr("web;hot_alpha ")) << outcome.err;

  // With only its own cgroup mounted, it says that it cannot see the others.
  const Outcome blind = run(in_cgroup(
      own, {"unshare",
            "-Cm",
            "sh",
            "-c",
            R"(umount -l /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && exec "$@")",
            "sh",
            build_path("bpfsamp"),
            "run",
            "-p",
            std::to_string(web.pid()),
            "-e",
            "page-faults",
            "-c",
            "1",
            "--by",
            "container",
            "--format",
            "folded",
            "-d",
            "0.5"}));
  EXPECT_THAT(blind.out, ::testing::StartsWith("[outside] ")) << blind.err;
}

}  // namespace
}  // namespace bpfsamp::test
