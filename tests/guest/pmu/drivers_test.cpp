// Where the kernel, left to itself, would give too few samples or the wrong ones.
#include <fmt/core.h>

#include "guest/pmu/on_pmu.h"

namespace bpfsamp::test {
namespace {

TEST_P(OnPmu, EveryEventOfAGroupGoesOnAfterThrottling) {
  limit_rate(500);
  const GuestResult result =
      sample("-a -e '{cycles,mem-loads}' -c 5003 --by comm -- planted keys keys keys keys");
  for (const ReportEvent& event : result.events) {
    EXPECT_GT(event.details.at("throttled"), 15) << event.name;
  }
}

TEST_P(OnPmu, EveryEventOfAGroupFindsItsFrequency) {
  const std::string members = cpu().ibs ? "{branches,instructions}" : "{branches,mem-loads}";
  const GuestResult result = sample(
      fmt::format("-e '{}' -F 99 --by comm -- planted ram $(yes keys | head -n 25)", members));
  EXPECT_GT(result.counted, 30);
  EXPECT_THAT(result.events.at(1).counted, about(result.counted, 0.4));
}

TEST_P(OnPmu, ALowRateKeepsTheCyclesOfBursts) {
  if (!has_program("perf")) GTEST_SKIP() << "perf is not installed";
  const std::string work = " -- in_turn bursts 40";
  const std::string cycles = raw_event(cpu().ibs ? "event=0x76" : "event=0x3c");
  const uint64_t truth = std::stoull(sh("perf stat -x, -e " + cycles + work + " 2>&1"));
  for (const std::string event : {"cycles", "cycles:P"}) {
    const GuestResult result = sample("-e " + event + " -F 99 --by comm" + work);
    EXPECT_THAT(result.by({}, "total").at(""), about(truth, 0.05)) << event;
    EXPECT_THAT(result.counted, about(truth * 99 / 1'000'000'000, 0.1)) << event;
  }
}

// No PEBS record has it before Ice Lake. On Nehalem the kernel says so, and on Skylake it does not.
TEST_P(OnPmu, TheHighestPrecisionMayBeNone) {
  const GuestResult result =
      sample(R"(-e cache-misses:uP -c 1009 --filter 'sym == "ram"' --by sym -- planted ram)");
  EXPECT_THAT(result.by({}, "total")[""], about(SLOW_ACCESSES, 0.1));
  if (cpu().name == "skylake") {
    EXPECT_THAT(refusal("-e cache-misses:pp"), testing::HasSubstr("no precise records"));
  }
}

TEST_P(OnPmu, AFieldThatNoEventHasIsNotSoughtInAnother) {
  if (cpu().retire_latency) GTEST_SKIP() << "this CPU has every latency";
  const std::string field = cpu().two_latencies || cpu().ibs ? "retire_latency" : "insn_latency";
  EXPECT_THAT(refusal("-e mem-loads --by " + field),
              testing::HasSubstr("fix: no event of this machine has it"));
}

TEST_P(OnPmu, ANoteTellsWhichRegistersARecordHas) {
  const GuestResult result = sample("-e cycles:uP --by 'ymm0.u64[3]' -- true");
  EXPECT_THAT(result.text, testing::HasSubstr(cpu().ibs ? "supplies ip and the memory"
                                                        : "supplies ip, the general registers"));
}

// QEMU emulates only AMD's virtualization.
TEST_P(OnPmu, AVirtualMachinesCyclesAreNotUserTime) {
  if (!cpu().ibs || guest().shell("test -f /kvm-amd.ko").status != 0) {
    GTEST_SKIP() << "needs AMD's CPU and the modules of KVM";
  }
  change("for module in irqbypass kvm kvm-amd; do insmod /$module.ko; done",
         "rmmod kvm_amd kvm irqbypass");
  const std::string work = " -c 200003 -- in_turn virtual 10000000";
  for (const std::string event : {"cycles", "cycles:pp"}) {
    const GuestResult host = sample("-e " + event + work);
    EXPECT_EQ(host.with_stack("*;ioctl"), 0) << event;
    EXPECT_LT(host.with_stack("*;virtual;*"), 20) << event;
  }
  EXPECT_THAT(sample("-e cycles:G" + work).with_stack(R"(_start;*;virtual;ioctl;*svm_*\[k])"),
              about(100, 0.05));
}

}  // namespace
}  // namespace bpfsamp::test
