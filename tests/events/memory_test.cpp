#include "fixtures.h"

namespace bpfsamp::events {
namespace {

constexpr Supplies kLoadLatency{.address = true, .memory = true, .precise = true};
constexpr Supplies kWithInstruction{
    .address = true, .memory = true, .insn_latency = true, .precise = true};
constexpr Supplies kWithRetirement{
    .address = true, .memory = true, .insn_latency = true, .retire_latency = true, .precise = true};

FakeSysfs::Files golden_cove_files() {
  return {{"events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"},
          {"events/mem-stores", "event=0xcd,umask=0x2"},
          {"events/mem-loads-aux", "event=0x03,umask=0x82"}};
}

TEST(IntelMemory, EverySpellingOfLoadLatencyIsPreciseAndLed) {
  FakeSysfs sysfs;
  sysfs.intel_pmu("cpu", 4, golden_cove_files());
  for (const char* spec :
       {"mem-loads/ldlat=32/u", "cpu/mem-loads,ldlat=32/u", "cpu/event=0xcd,umask=1,ldlat=32/u",
        "r1cd/config1=32/u", "mem_trans_retired.load_latency_gt_32:u",
        "MEM_TRANS_RETIRED:LOAD_LATENCY:ldlat=32:u",
        "{cpu/mem-loads-aux/,cpu/mem-loads,ldlat=32/}:uP"}) {
    SCOPED_TRACE(spec);
    const Counter counter = counter_of(spec, sysfs.with(kSapphireRapids));
    EXPECT_EQ(counter.attr.config, 0x1cd);
    EXPECT_EQ(counter.attr.config1, 32);
    EXPECT_EQ(counter.driver, Counter::Driver::kIntel);
    EXPECT_TRUE(counter.highest_precision && counter.attr.precise_ip == 3);
    EXPECT_EQ(counter.supplies, kWithInstruction);
    ASSERT_TRUE(counter.leader);
    EXPECT_EQ(counter.leader->config, 0x8203);
    EXPECT_TRUE(counter.leader->config1 == 0 && counter.leader->precise_ip == 0 &&
                counter.leader->exclude_kernel);
  }
  EXPECT_FALSE(counter_of("mem-stores", sysfs.with(kSapphireRapids)).leader);
  const Counter chosen = counter_of("mem-loads:p", sysfs.with(kSapphireRapids));
  EXPECT_TRUE(!chosen.highest_precision && chosen.attr.precise_ip == 1);
}

TEST(IntelMemory, EachKindOfCoreHasItsOwnEncoding) {
  const std::vector<Counter> loads = event_of("mem-loads/ldlat=30/", {kAlderLake}).counters;
  ASSERT_EQ(loads.size(), 2);
  EXPECT_TRUE(loads[0].attr.config == 0x1cd && loads[0].attr.config1 == 30 && loads[0].leader);
  EXPECT_TRUE(loads[1].attr.config == 0x5d0 && loads[1].attr.config1 == 30 && !loads[1].leader);
  EXPECT_EQ(counter_of("cpu_atom/mem-stores/", {kAlderLake}).attr.config, 0x6d0);
  EXPECT_EQ(counter_of("mem-stores", {kSkylake}).attr.config, 0x82d0);
  EXPECT_EQ(counter_of("mem-loads", {"GenuineIntel-6-1A-5"}).attr.config, 0x100b);
  // On the small cores this code counts divisions.
  EXPECT_EQ(counter_of("cpu_atom/r1cd/", {kAlderLake}).supplies, Supplies{});
}

TEST(IntelMemory, OnlyTheWeightsThatTheModelWrites) {
  EXPECT_EQ(counter_of("mem-loads", {"GenuineIntel-6-3A-9"}).supplies, kLoadLatency);
  EXPECT_EQ(counter_of("cpu_core/mem-loads/", {kAlderLake}).supplies, kWithInstruction);
  EXPECT_EQ(counter_of("cpu_core/mem-loads/", {kPantherLake}).supplies, kWithRetirement);
  EXPECT_TRUE(counter_of("mem-loads", {kSapphireRapids}).supplies.transaction);
}

TEST(IntelMemory, DataAddressesNeedPrecision) {
  const Supplies address{.address = true, .precise = true};
  EXPECT_EQ(counter_of("cpu_core/mem_load_retired.l3_miss/", {kAlderLake}).supplies, Supplies{});
  EXPECT_EQ(counter_of("cpu_core/mem_load_retired.l3_miss/p", {kAlderLake}).supplies, address);
  EXPECT_EQ(counter_of("cpu_core/r20d1/pp", {kAlderLake}).supplies, address);
  EXPECT_EQ(counter_of("cpu_core/cycles/P", {kAlderLake}).supplies, Supplies{.precise = true});
  EXPECT_EQ(counter_of("mem_inst_retired.all_stores", {kSkylake}).supplies, Supplies{});
  EXPECT_TRUE(counter_of("inst_retired.prec_dist", {kSkylake}).highest_precision);
}

TEST(IntelMemory, AHypervisorThatHidesPebs) {
  FakeSysfs sysfs;
  sysfs.intel_pmu("cpu", 4, {{"caps/max_precise", "0"}});
  const MachineOptions machine = sysfs.with(kSkylake);
  EXPECT_THAT(refusal("mem-loads", machine), HasSubstr("takes Intel PEBS"));
  EXPECT_THAT(refusal("cycles:p", machine), HasSubstr("needs precise sampling (PEBS)"));
  EXPECT_THAT(refusal("inst_retired.prec_dist", machine), HasSubstr("PEBS"));
  const Counter counter = counter_of("cycles:P", machine);
  EXPECT_TRUE(counter.attr.precise_ip == 0 && !counter.highest_precision);
  EXPECT_EQ(event_supplying(&Supplies::address, machine), "page-faults");
  EXPECT_EQ(event_supplying(&Supplies::memory, machine), "");
  EXPECT_EQ(event_supplying(&Supplies::memory, {kSkylake}), "mem-loads");
}

TEST(AmdMemory, LoadsAndStoresComeFromIbs) {
  FakeSysfs sysfs;
  sysfs.pmu("cpu", 4, {{"format/event", "config:0-7,32-35"}})
      .pmu("ibs_op", 12, {{"format/cnt_ctl", "config:19"}, {"format/ldlat", "config1:0-11"}});
  const MachineOptions machine = sysfs.with(kZen3);
  const Counter loads = counter_of("mem-loads:uP", machine);
  EXPECT_EQ(loads.attr.type, 12);
  EXPECT_EQ(loads.driver, Counter::Driver::kIbs);
  EXPECT_EQ(loads.only, Counter::Only::kLoads);
  EXPECT_EQ(loads.supplies, kWithInstruction);
  EXPECT_TRUE(loads.attr.exclude_kernel && !loads.attr.exclude_hv && loads.attr.precise_ip == 0);
  EXPECT_EQ(counter_of("cpu/mem-stores/", machine).only, Counter::Only::kStores);
  EXPECT_EQ(counter_of("ibs_op/cnt_ctl=1/", machine).only, Counter::Only::kAll);
  EXPECT_EQ(counter_of("mem-loads/ldlat=256/", machine).attr.config1, 256);
  EXPECT_THAT(refusal("mem-loads/ldlat=30/", machine), HasSubstr("from 128 to 2048"));
  EXPECT_THAT(refusal("mem-loads/ldlat=30/", {kZen3}), HasSubstr("--filter 'latency > 30'"));
  EXPECT_THAT(refusal("mem-loads:H", machine), HasSubstr("does not support"));
}

TEST(AmdMemory, TheKernelForwardsPreciseCyclesToIbs) {
  for (const char* spec : {"cycles:upp", "cycles:P", "r76:p", "ex_ret_ops:P"}) {
    const Counter counter = counter_of(spec, {kZen3});
    EXPECT_EQ(counter.driver, Counter::Driver::kIbs) << spec;
    EXPECT_TRUE(counter.attr.precise_ip <= 2 && !counter.attr.exclude_hv) << spec;
  }
  EXPECT_EQ(counter_of("cycles", {kZen3}).driver, Counter::Driver::kOther);
  EXPECT_EQ(uint64_t{counter_of("instructions:P", {kZen3}).attr.precise_ip}, 0);
  EXPECT_THAT(refusal("instructions:p", {kZen3}), HasSubstr("only cycles, r76 and rc1"));
}

TEST(PowerMemory, MarkedEvents) {
  const Counter power9 = counter_of("mem-loads", {"0x004e1202"});
  EXPECT_EQ(power9.attr.config, 0x34340401e0);
  EXPECT_EQ(power9.driver, Counter::Driver::kPower);
  EXPECT_EQ(power9.supplies, kLoadLatency);
  const Counter power10 = counter_of("mem-stores", {"0x00800200"});
  EXPECT_EQ(power10.attr.config, 0x353c0401e0);
  EXPECT_EQ(power10.supplies, kWithRetirement);
  EXPECT_EQ(counter_of("pm_mrk_inst_cmpl", {"0x004e1202"}).supplies, kLoadLatency);
  EXPECT_EQ(counter_of("pm_cyc:pp", {"0x004e1202"}).supplies, Supplies{});
  EXPECT_THAT(refusal("mem-loads", {"0x004d0200"}), HasSubstr("POWER9"));
}

TEST(IntelMemory, ZerosAfterAHybridPmusAliasAreIgnored) {
  using std::string_literals::operator""s;
  FakeSysfs sysfs;
  sysfs.intel_pmu("cpu_core", 4,
                  {{"cpus", "0"}, {"events/mem-loads", "event=0xcd,umask=0x1,ldlat=3\0\0\0"s}});
  const Counter counter = counter_of("mem-loads", sysfs.with(kAlderLake));
  EXPECT_TRUE(counter.attr.config == 0x1cd && counter.attr.config1 == 3);
}

TEST(IntelPrecision, SkylakeIsPreciseOnlyWhereItMakesRecords) {
  FakeSysfs sysfs;
  sysfs.intel_pmu("cpu", 4, {{"caps/pmu_name", "skylake"}});
  const auto precision = [&](const std::string& name) -> int {
    return counter_of(name + ":P", sysfs.with(kSkylake)).attr.precise_ip;
  };
  for (const char* name :
       {"cycles", "branch-misses", "L1-dcache-loads", "cpu_clk_unhalted.thread_p",
        "mem_load_retired.l3_miss", "inst_retired.prec_dist"}) {
    EXPECT_EQ(precision(name), 3) << name;
  }
  for (const char* name : {"cache-misses", "ref-cycles", "LLC-loads", "dTLB-load-misses",
                           "uops_issued.any", "machine_clears.smc"}) {
    EXPECT_EQ(precision(name), 0) << name;
  }
}

TEST(ArmMemory, SpeIsRefusedAndPrecisionIsNotClaimed) {
  FakeSysfs sysfs;
  sysfs.pmu("armv8_pmuv3_0", 8, {{"cpus", "0"}}).pmu("arm_spe_0", 9, {{"cpumask", "0"}});
  for (const char* spec : {"mem-loads", "arm_spe_0/load_filter=1/", "arm_spe//"}) {
    EXPECT_THAT(refusal(spec, sysfs.with("0x413fd0c1")),
                AllOf(HasSubstr("SPE"), HasSubstr("never runs a BPF program")));
  }
  EXPECT_EQ(counter_of("cycles:pp", sysfs.with("0x413fd0c1")).supplies, Supplies{});
}

}  // namespace
}  // namespace bpfsamp::events
