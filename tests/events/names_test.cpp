#include <set>

#include <fmt/core.h>

#include "base/text.h"
#include "events/embedded_files.h"
#include "events/resolver.h"
#include "fixtures.h"
#include "plan/job.h"
#include "plan/scope.h"

namespace bpfsamp::events {
namespace {

uint64_t config_on(const std::string& spec, const char* cpuid) {
  return counter_of(spec, {cpuid}).attr.config;
}

std::vector<std::string> placements(const std::string& spec, const MachineOptions& machine) {
  std::vector<std::string> texts;
  for (const Counter& counter : event_of(spec, machine).counters) {
    texts.push_back(fmt::format("{} type {} config {:x} cpus {}", counter.pmu, counter.attr.type,
                                counter.attr.config, testing::PrintToString(counter.cpus)));
  }
  return texts;
}

TEST(Names, EachVendorInAnyCase) {
  EXPECT_EQ(config_on("MEM_LOAD_RETIRED.L3_MISS", kSkylake), 0x20d1);
  EXPECT_EQ(config_on("CPU/Mem_Load_Retired.L3_Miss/", "genuineintel-06-0x5e-3"), 0x20d1);
  EXPECT_EQ(config_on("cpu/event=mem_load_retired.l3_miss/", "GenuineIntel-6-5E"), 0x20d1);
  EXPECT_EQ(config_on("ic_tag_hit_miss.all_instruction_cache_accesses", kZen3), 0x100001f8e);
  EXPECT_EQ(config_on("L1D_CACHE_REFILL", "0x413fd0c1"), 3);
  EXPECT_EQ(config_on("PM_1FLOP_CMPL", "0x004e1202"), 0x45050);
  EXPECT_EQ(config_on("pm_cyc", "0x00ffffff"), 0x600f4);
}

TEST(Names, DeprecatedOnesResolveAndBringTheirPeriod) {
  const Counter counter = counter_of("arith.divider_active", {kSapphireRapids});
  EXPECT_EQ(counter.attr.config, 0x10009b0);
  EXPECT_EQ(counter.default_period, 1000003);
}

TEST(Names, TermsReplaceThoseOfTheName) {
  EXPECT_EQ(config_on("cpu/cmask=4,arith.div_active/", kSapphireRapids), 0x40009b0);
  EXPECT_EQ(config_on("arith.div_active/cmask=0,edge/", kSapphireRapids), 0x409b0);
  EXPECT_EQ(config_on("cpu/mark,event=0x1e0/", "0x004e1202"), 0x1e0);
  EXPECT_EQ(config_on("cpu/mark,event=0xe0/", "0x004e1202"), 0x1e0);
}

TEST(Names, RightWherePerfIsWrong) {
  EXPECT_EQ(config_on("cpu_core/br_inst_retired.far_branch/", kPantherLake), 0x100000000c4);
  EXPECT_EQ(config_on("cpu_atom/uops_retired.x87/", kPantherLake), 0x100000000c2);
  EXPECT_EQ(config_on("cpu_core/mem_load_retired.l1_hit_l1/", "GenuineIntel-6-C5-2"),
            0x100000000d1);
  EXPECT_EQ(config_on("cpu_core/mem_load_retired.l2_miss/", "GenuineIntel-18-1-0"), 0x8000000000d1);
  const Counter counter =
      counter_of("mem_inst_retired.latency_above_threshold_0", {"GenuineIntel-6-1A-5"});
  EXPECT_EQ(counter.attr.config, 0x100b);
  EXPECT_EQ(counter.attr.config1, 0);
}

// One CPU for each row of the mapfile.
std::vector<std::string> cpuids_matching(std::string_view pattern) {
  std::string id(pattern);
  if (const size_t at = id.find("[[:xdigit:]]{4}"); at != std::string::npos)
    id.replace(at, 15, "0200");
  if (id.starts_with("AuthenticAMD")) {
    const std::string family = id.substr(0, id.find('-', 13));
    return {family + "-1-0", family + "-31-0"};
  }
  if (const size_t open = id.find_first_of("(["); open != std::string::npos) {
    const size_t length = id[open] == '[' ? 1 : id.find('|') - open - 1;
    id = id.substr(0, open) + id.substr(open + 1, length) + id.substr(id.find_first_of(")]") + 1);
  }
  return {id};
}

TEST(Names, EveryEventOfEveryEmbeddedTableEncodes) {
  std::set<std::string> cpuids;
  size_t table_files = 0;
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.name.find('/') != std::string::npos && file.name.ends_with(".tsv")) ++table_files;
    if (!file.name.ends_with("mapfile.csv")) continue;
    for (const MapfileRow& row : test::must(parse_mapfile(file.content, ""))) {
      for (const std::string& id : cpuids_matching(row.pattern)) cpuids.insert(id);
    }
  }
  std::set<std::string> seen;
  for (const std::string& cpuid : cpuids) {
    Machine machine = test::must(Machine::open({cpuid}));
    test::must(machine.load());
    const EventTable* table = test::must(machine.table(machine.cpu()));
    ASSERT_NE(table->name, "") << cpuid;
    if (!seen.insert(table->name).second) continue;
    Resolver resolver(machine);
    for (const TableEvent& event : table->events) {
      if (!event.pmu.starts_with("cpu")) continue;
      const std::string spec = fmt::format("{}/{}/", event.pmu, event.name);
      ASSERT_EQ(test::error_of(resolver.resolve(test::must(parse_specs(spec)).at(0))), "no error")
          << cpuid << ' ' << spec;
    }
  }
  EXPECT_EQ(seen.size(), table_files);
}

TEST(Names, HybridOpensEachPmuThatHasTheNameOnItsOwnCpus) {
  FakeSysfs sysfs;
  sysfs.intel_pmu("cpu_core", 4, {{"cpus", "0-1"}}).intel_pmu("cpu_atom", 8, {{"cpus", "2"}});
  const MachineOptions machine = sysfs.with(kAlderLake);
  EXPECT_THAT(placements("arith.div_active", machine),
              ElementsAre("cpu_core type 4 config 10009b0 cpus { 0, 1 }",
                          "cpu_atom type 8 config 10003cd cpus { 2 }"));
  EXPECT_THAT(placements("instructions", machine),
              ElementsAre("cpu_core type 0 config 400000001 cpus { 0, 1 }",
                          "cpu_atom type 0 config 800000001 cpus { 2 }"));
  EXPECT_THAT(placements("cpu_atom/cycles/", machine),
              ElementsAre("cpu_atom type 0 config 800000000 cpus { 2 }"));
  EXPECT_THAT(placements("topdown.slots", machine), ElementsAre(HasSubstr("cpu_core")));
  EXPECT_THAT(refusal("cpu_atom/topdown.slots/", machine), HasSubstr("kind of core (cpu_core)"));

  sysfs.intel_pmu("cpu_atom", 8, {{"cpus", ""}});  // The small cores are off.
  EXPECT_THAT(placements("arith.div_active", machine), ElementsAre(HasSubstr("cpu_core")));
}

TEST(Names, BigLittleUsesTheTableOfEachPmusMidr) {
  FakeSysfs sysfs;
  sysfs.pmu("armv8_cortex_a55", 8, {{"cpus", "0"}, {"format/event", "config:0-15"}})
      .pmu("armv9_cortex_a510_1", 9, {{"cpus", "1-2"}, {"format/event", "config:0-15"}});
  sysfs.write("devices/system/cpu/cpu0/regs/identification/midr_el1", "0x00000000412fd050\n");
  sysfs.write("devices/system/cpu/cpu2/regs/identification/midr_el1", "0x00000000411fd461\n");
  EXPECT_THAT(placements("ase_spec", sysfs.with("")),
              ElementsAre("armv8_cortex_a55 type 8 config 74 cpus { 0 }",
                          "armv9_cortex_a510_1 type 9 config 74 cpus { 1, 2 }"));
  EXPECT_THAT(placements("ase_sve_int16_spec", sysfs.with("")),
              ElementsAre("armv9_cortex_a510_1 type 9 config 80e7 cpus { 1, 2 }"));
  EXPECT_THAT(placements("armv9_cortex_a510/r11/", sysfs.with("")),
              ElementsAre("armv9_cortex_a510_1 type 9 config 11 cpus { 1, 2 }"));
}

// A generic event has no PMU's type there, so only the CPU that it is opened on picks the cluster.
TEST(Names, BigLittleCountsACommandOnCpus) {
  FakeSysfs sysfs;
  sysfs.pmu("armv8_cortex_a55", 8, {{"cpus", "0"}})
      .pmu("armv8_cortex_a76", 9, {{"cpus", "1-4095"}});
  // Alone, a breakpoint would follow the command's threads.
  const plan::Job job = test::must(plan::Job::make({.events = {"cycles", "mem:0x1000"},
                                                    .machine = sysfs.with("0x412fd050"),
                                                    .query = {.by = {"comm"}}}));
  EXPECT_FALSE(
      test::must(plan::ScopePlan::of({.held_command = getpid()}, job.samplings)).follows_threads());
  EXPECT_THAT(job.samplings[0].event.counters,
              ElementsAre(testing::Field(&Counter::cpus, ElementsAre(0)),
                          testing::Field(&Counter::cpus, testing::SizeIs(4095))));
}

TEST(Names, SysfsDecidesPositionsAndAddsAliases) {
  FakeSysfs sysfs;
  sysfs.intel_pmu("cpu", 4,
                  {{"format/umask", "config2:4-11"},
                   {"format/offmodule_rsp", "config1:0-63"},
                   {"format/future", "config3:0-63"},
                   {"events/Mine", "event=0x7,cmask=?,period=50"},
                   {"events/Mine.unit", "Joules"}});
  const MachineOptions machine = sysfs.with(kSkylake);
  EXPECT_EQ(counter_of("mem_load_retired.l3_miss", machine).attr.config2, 0x200);
  EXPECT_EQ(counter_of("cpu/event=1,offcore_rsp=0x10001/", machine).attr.config1, 0x10001);
  EXPECT_EQ(counter_of("mine/cmask=2/", machine).attr.config, 0x2000007);
  EXPECT_EQ(counter_of("cpu/mine,cmask=2/", machine).default_period, 50);
  EXPECT_THAT(refusal("mine", machine), HasSubstr("needs a value for 'cmask'"));
}

TEST(Names, Libpfm) {
  EXPECT_EQ(config_on("DISPATCHED_FPU:PIPE0:PIPE1", kJaguar), 0x300);
  EXPECT_EQ(config_on("amd64_fam16h::cpu_clk_unhalted:c=2:i=1:e=1", kJaguar), 0x2840076);
  EXPECT_EQ(config_on("RETIRED_INSTRUCTIONS", kZen3), 0xc0);
  EXPECT_EQ(config_on("cpu_atom/l2_request.all/", kPantherLake), 0x1000000ff24);
  EXPECT_EQ(event_of("L2_REQUEST:ALL:u", {kPantherLake}).counters.at(1).attr.config, 0x1000000ff24);
  EXPECT_EQ(counter_of("PERF_COUNT_SW_PAGE_FAULTS").supplies, Supplies{.address = true});

  const Event event = event_of("MEM_LOAD_RETIRED:L3_MISS:period=77:u:pp", {kSkylake});
  EXPECT_EQ(event.period, 77);
  EXPECT_EQ(event.counters[0].attr.config, 0x20d1);
  EXPECT_TRUE(event.counters[0].attr.exclude_kernel && event.counters[0].supplies.address);
  EXPECT_EQ(getenv("LIBPFM_ENCODE_INACTIVE"), nullptr);

  EXPECT_THAT(refusal("DISPATCHED_FPU:PIEP0", {kJaguar}), HasSubstr("'DISPATCHED_FPU:PIPE0'?"));
  EXPECT_THAT(refusal("DISPATCHED_FPU:ALL:PIPE0", {kJaguar}), HasSubstr("invalid combination"));
  EXPECT_THAT(refusal("skl::INST_RETIRED", {kJaguar}), HasSubstr("another CPU"));
  EXPECT_THAT(refusal("skll::INST_RETIRED", {kSkylake}), HasSubstr("did you mean 'skl'?"));
}

TEST(Refusals, NameTheCause) {
  const auto on_intel = [](const char* spec) { return refusal(spec, {kSapphireRapids}); };
  EXPECT_THAT(refusal("page-fautls:u"), HasSubstr("did you mean 'page-faults'?"));
  EXPECT_THAT(on_intel("mem_load_retierd.l3_miss:pp"), HasSubstr("'mem_load_retired.l3_miss'?"));
  EXPECT_THAT(on_intel("cpu/inst_retired.anyy/"), HasSubstr("'inst_retired.any'?"));
  EXPECT_THAT(on_intel("ex_ret_instr"), HasSubstr("event of another CPU (amdzen1"));
  EXPECT_THAT(on_intel("pm_1lpar_cyc"), HasSubstr("event of another CPU (power8"));
  EXPECT_THAT(on_intel("UNC_M_CAS_COUNT.RD"), HasSubstr("uncore event"));
  EXPECT_THAT(on_intel("uncore_imc_0/event=1/"), HasSubstr("uncore event"));
  EXPECT_THAT(refusal("l3_lookup_state.all_l3_req_typs", {kZen3}), HasSubstr("uncore event"));
  EXPECT_THAT(on_intel("tma_retiring"), HasSubstr("is a metric"));
  EXPECT_THAT(on_intel("CPI"), HasSubstr("is a metric"));
  EXPECT_THAT(on_intel("cpu/event=0,umask=0x81/"), HasSubstr("top-down metric"));
  EXPECT_THAT(on_intel("cpu/umask=0x100/"), HasSubstr("too wide for its field of 8 bits"));
  EXPECT_THAT(on_intel("cpu/evnt=1/"), HasSubstr("no term 'evnt'; did you mean 'event'?"));
  EXPECT_THAT(on_intel("cpu/event=1,edg/"), HasSubstr("did you mean 'edge'?"));
  EXPECT_THAT(on_intel("cpu/umask=1,umask=2/"), HasSubstr("given twice"));
  EXPECT_THAT(on_intel("cpuu/event=1/"), HasSubstr("did you mean 'cpu'?"));
  EXPECT_THAT(refusal("new.event", {"GenuineIntel-19-FE-0"}), HasSubstr("no event table covers"));
  EXPECT_THAT(refusal("cs", {"skylake"}), HasSubstr("not a CPU identifier"));
  EXPECT_THAT(refusal("cs", {.sysfs = "/nonexistent"}), HasSubstr("--sysfs /nonexistent"));
}

TEST(Refusals, AMachineWithoutAPmu) {
  FakeSysfs sysfs;
  sysfs.pmu("software", 1)
      .pmu("msr", 9, {{"format/event", "config:0-63"}, {"events/tsc", "event=0"}})
      .pmu("power", 10, {{"cpumask", "0"}});
  MachineOptions machine = sysfs.with(kSkylake);
  for (const char* spec : {"cycles", "LLC-loads", "r3c", "cpu/event=1/", "inst_retired.any",
                           "INST_RETIRED:ANY_P", "mem-loads"}) {
    EXPECT_THAT(refusal(spec, machine), AllOf(HasSubstr("has no PMU"), HasSubstr("cpu-clock")));
  }
  EXPECT_THAT(refusal("msr/tsc/", machine), HasSubstr("can only count"));
  EXPECT_THAT(refusal("power/energy-pkg/", machine), HasSubstr("uncore event"));
  machine.encode_only = true;
  EXPECT_EQ(counter_of("instructions", machine).attr.config, PERF_COUNT_HW_INSTRUCTIONS);
  EXPECT_EQ(counter_of("msr/tsc/", machine).attr.type, 9);
}

}  // namespace
}  // namespace bpfsamp::events
