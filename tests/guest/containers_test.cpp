#include "guest/in_guest.h"

namespace bpfsamp::test {
namespace {

TEST_P(InGuest, ContainersOfAHybridHostAreNamedRightOrRefused) {
  change(
      "mkdir old; mount -t cgroup -o none,name=old none old; cd old; "
      "mkdir lxc.payload.a lxc.payload.b; for name in a b; do "
      "sleep 1000 & echo $! >lxc.payload.$name/cgroup.procs; done",
      "kill $(cat old/*/cgroup.procs); until rmdir old/lxc.*; do sleep 0.1; done; "
      "umount old; rmdir old /sys/fs/cgroup/lxc.payload.*");
  for (const char* options : {"--container a", "--by container", R"(--filter 'unit == "x"')"}) {
    EXPECT_THAT(refusal(options), testing::HasSubstr("has no group in cgroup v2")) << options;
  }
  EXPECT_THAT(refusal("--cgroup /tmp/old/lxc.payload.a"), testing::HasSubstr("cgroup v1"));

  sh("cd /sys/fs/cgroup; mkdir lxc.payload.a lxc.payload.b");
  guest().write(
      "in-both",
      "for top in /tmp/old /sys/fs/cgroup; do echo $$ >$top/lxc.payload.$1/cgroup.procs; done\n"
      "exec workload faults $2\n");
  Tally faults = sample(
                     "-e page-faults -c 1 --container a --by container,sym -- "
                     "sh -c 'sh in-both a 200; sh in-both b 300'")
                     .by({"container", "sym"});
  EXPECT_EQ(faults["a touch"], 200);
  EXPECT_EQ(faults["b touch"], 0);
}

TEST_P(InGuest, ContainersAreRefusedWithoutCgroupV2) {
  change("umount /sys/fs/cgroup", "mount -t cgroup2 none /sys/fs/cgroup");
  EXPECT_THAT(refusal("--by container"), testing::HasSubstr("cgroup v2 is not mounted"));
}

}  // namespace
}  // namespace bpfsamp::test
