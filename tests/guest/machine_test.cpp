// What may only be tried on a machine of one's own, and each kind of program on older verifiers.
#include <fmt/format.h>

#include "guest/in_guest.h"
#include "support/paths.h"

namespace bpfsamp::test {
namespace {

using testing::HasSubstr;

constexpr const char* kSpinStack = "_start;*;main;outer;inner";

std::string set_online(int cpu, bool online) {
  return fmt::format("echo {:d} >/sys/devices/system/cpu/cpu{}/online", online, cpu);
}

std::string set_max_rate(int rate) {
  return fmt::format("sysctl kernel.perf_event_max_sample_rate={}", rate);
}

TEST_P(InGuest, TheWholeMachineIsSampledAroundAnOfflineCpu) {
  change(set_online(1, false), set_online(1, true));
  change("taskset -c 2 workload spin 1000000 & echo $! >other", "kill $(cat other)");
  const GuestResult result =
      sample(R"(-F 199 -d 1s --filter '!(comm ~ "bpfsamp*")' --by comm,cpu,stack)");
  EXPECT_EQ(result.name, "cpu-clock");
  EXPECT_GT(result.by({"comm", "cpu"})["workload 2"], 0);
  EXPECT_GT(result.with_stack(kSpinStack), 0) << result.json;
}

TEST_P(InGuest, HiddenKernelAddressesCostOnlyTheKernelsNames) {
  change("echo 2 >/proc/sys/kernel/kptr_restrict", "echo 0 >/proc/sys/kernel/kptr_restrict");
  const GuestResult result =
      sample("-e cpu-clock -F 499 -- sh -c 'workload spin 200; workload syscalls 200000'");
  EXPECT_GT(result.with_stack(kSpinStack), 0);
  EXPECT_GT(result.with_stack("*;main;*getppid;*_\\[k]"), 0) << result.json;
  EXPECT_THAT(result.text, HasSubstr("kptr_restrict"));
  EXPECT_THAT(result.json, testing::Not(HasSubstr("ffffffff")));
}

TEST_P(InGuest, ModulesAndBpfProgramsLoadedLaterAreNamed) {
  change("", "rmmod raid6_pq");  // It times its algorithms as it loads.
  const GuestResult result =
      sample("-e cpu-clock -F 499 -- sh -c 'insmod /raid6_pq.ko; workload bpf 50'");
  EXPECT_GT(result.with_stack("*init_module*;raid6_*_gen_syndrome_\\[k]"), 0) << result.json;
  EXPECT_GT(result.with_stack("*;main;*;bpf_prog_*_latecomer_\\[k]"), 0) << result.json;
}

TEST_P(InGuest, TracepointsCountEveryHit) {
  const GuestResult result =
      sample("-e syscalls:sys_enter_getppid -c 1 --by comm,stack -- workload syscalls 500");
  EXPECT_EQ(result.with_stack("_start;*;main;*getppid*"), 500) << result.json;
}

TEST_P(InGuest, UprobesSeeArgumentsAndCallers) {
  const GuestResult result =
      sample(fmt::format("-e uprobe:{}:probed -c 1 --by arg0,stack -- workload calls 400",
                         build_path("tests/guest/workload")));
  EXPECT_EQ(result.by({"arg0"}), (Tally{{"0x7", 100}, {"0x2a", 300}}));
  EXPECT_EQ(result.with_stack("_start;*;main;probed"), 400) << result.json;
}

// Also without tracefs. A software event must keep its period, and give the faulting address.
TEST_P(InGuest, PageFaultsKeepTheirPeriod) {
  change("umount /sys/kernel/tracing", "mount -t tracefs tracefs /sys/kernel/tracing");
  const GuestResult result = sample(
      R"(-e page-faults -c 10 --filter 'sym == "touch"' --by page -- taskset -c 0 workload faults 1000)");
  EXPECT_EQ(result.by({"page"}).size(), 100);
  EXPECT_EQ(result.by({}, "total"), (Tally{{"", 1000}}));
}

TEST_P(InGuest, ACgroupOfTheOldHierarchyHoldsOnlyItsOwnTasks) {
  change("mkdir v1; mount -t cgroup -o perf_event none v1; mkdir v1/in v1/out",
         "rmdir v1/in v1/out; umount v1; rmdir v1");
  guest().write("both",
                "echo $$ >v1/out/cgroup.procs; workload faults 300\n"
                "echo $$ >v1/in/cgroup.procs; workload faults 200\n");
  EXPECT_EQ(
      sample(R"(-e page-faults -c 1 --cgroup /tmp/v1/in --by sym -- sh both)").by({"sym"})["touch"],
      200);
}

TEST_P(InGuest, ARateAboveTheKernelsLimitIsLoweredWithAWarning) {
  change(set_max_rate(100), set_max_rate(100000));
  const GuestResult result = sample("-e cpu-clock -F 999 --by period -- workload spin 300");
  EXPECT_THAT(result.by({"period"}), testing::ElementsAre(testing::Key("10000000")));
  EXPECT_THAT(result.err + result.json, HasSubstr("perf_event_max_sample_rate"));
}

TEST_P(InGuest, ALimitThatDropsDuringTheRunIsReported) {
  change("", set_max_rate(100000));
  const GuestResult result = sample("-e cpu-clock -F 999 --by comm -- " + set_max_rate(500));
  EXPECT_THAT(result.text, HasSubstr("perf_event_max_sample_rate"));
}

TEST_P(InGuest, DoctorNamesEachLimitAndItsFix) {
  change("sysctl kernel.kptr_restrict=2 kernel.perf_event_max_sample_rate=500",
         "sysctl kernel.kptr_restrict=0 kernel.perf_event_max_sample_rate=100000");
  const std::string report = sh("bpfsamp doctor");
  for (const char* expected : {"ok +sampling", "ok +tracepoints", "ok +uprobes",
                               "limited +kernel names[^\n]*\n +fix: sysctl kernel.kptr_restrict=1",
                               "limited +sample rate +at most 500 Hz"}) {
    EXPECT_THAT(report, testing::ContainsRegex(expected));
  }
}

// In a guest of its own, since nothing lifts a lockdown.
TEST(PossibleCpus, CostNoMemoryUntilTheyCome) {
  const auto map_kib = [](const std::string& possible) -> uint64_t {
    Guest guest(
        {.kernel = "6.1",
         .more = {"--cpus", "2,maxcpus=" + possible, "--append", "possible_cpus=" + possible}});
    if (!guest.unavailable().empty()) return 0;
    EXPECT_EQ(guest.shell("cat /sys/devices/system/cpu/possible").out,
              fmt::format("0-{}\n", std::stoi(possible) - 1));
    const std::string used = "awk '/VmallocUsed/ { print $2 }' /proc/meminfo";
    const uint64_t before = std::stoull(guest.shell(used).out);
    return std::stoull(guest.shell("bpfsamp run -a -o result.json -- " + used).out) - before;
  };
  const uint64_t with_two = map_kib("2");
  if (with_two == 0) GTEST_SKIP() << "needs a guest";
  EXPECT_LT(map_kib("128"), with_two + 3072);
}

TEST(Lockdown, IsNamedAsTheCause) {
  Guest locked({.kernel = "6.1", .more = {"--append", "lockdown=confidentiality"}});
  if (!locked.unavailable().empty()) GTEST_SKIP() << locked.unavailable();
  const Outcome doctor =
      locked.shell("mount -t securityfs none /sys/kernel/security; bpfsamp doctor");
  EXPECT_EQ(doctor.status, 1);
  EXPECT_THAT(doctor.out, testing::ContainsRegex("FAILED +lockdown +confidentiality"));
  EXPECT_THAT(doctor.out, testing::ContainsRegex("FAILED +sampling"));
}

}  // namespace
}  // namespace bpfsamp::test
