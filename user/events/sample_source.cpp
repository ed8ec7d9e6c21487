#include "events/sample_source.h"

#include <algorithm>

#include <fmt/core.h>

#include "events/topdown.h"
#include "events/usual_pmus.h"

namespace bpfsamp::events {
namespace {

constexpr uint64_t kIntelSelectorBits = 0xff000000ffff;  // The event and both bytes of the umask.
constexpr uint64_t kIntelAllStores = 0x82d0;             // mem-stores, but also an ordinary event.
constexpr uint64_t kHighestPebsPrecision = 3;
constexpr uint64_t kHighestIbsPrecision = 2;
constexpr uint64_t kPowerMarked = 1 << 8;

std::optional<uint64_t> config_of(const Pmu& pmu, std::string_view definition) {
  Terms terms = parse_terms(definition).value_or(Terms{});
  std::erase_if(terms,
                [](const PmuTerm& term) { return term.name != "event" && term.name != "umask"; });
  perf_event_attr attr{};
  if (terms.empty() || !encode_terms(pmu, terms, attr)) return std::nullopt;
  return attr.config;
}

std::optional<uint64_t> alias_config(const Pmu& pmu, const char* name) {
  const auto alias = pmu.aliases.find(name);
  return alias == pmu.aliases.end() ? std::nullopt : config_of(pmu, alias->second);
}

// :P asks for the most that there is, which may be none.
void limit_precision(Counter& counter, uint64_t limit) {
  if (!counter.highest_precision) return;
  counter.attr.precise_ip = limit;
  counter.highest_precision = limit > 0;
}

// The sampler applies exclude_user and exclude_kernel itself, since IBS refuses every such bit.
Status settle_ibs(Counter& counter, bool samples_ops) {
  perf_event_attr& attr = counter.attr;
  if (attr.exclude_idle != 0 || attr.exclude_guest != 0 || attr.exclude_host != 0) {
    return mistake("AMD IBS does not support the modifiers I, G and H");
  }
  attr.exclude_hv = 0;
  counter.driver = Counter::Driver::kIbs;
  counter.supplies = {
      .address = samples_ops, .memory = samples_ops, .insn_latency = samples_ops, .precise = true};
  return {};
}

Status settle_ibs_pmu(Counter& counter, const Pmu& pmu) {
  limit_precision(counter, 0);
  const auto threshold = pmu.fields.find("ldlat");
  const uint64_t cycles =
      threshold == pmu.fields.end() ? 0 : counter.attr.config1 & threshold->second.mask;
  if (cycles != 0 && (cycles < 128 || cycles > 2048)) {
    return mistake("AMD IBS takes an ldlat from 128 to 2048",
                   "for another threshold, use --filter 'latency > N'");
  }
  return settle_ibs(counter, pmu.name == "ibs_op");
}

// The kernel hands precise cycles and precise retired ops over to ibs_op.
Status settle_amd(Counter& counter, const Machine& machine) {
  const perf_event_attr& attr = counter.attr;
  const bool forwarded =
      machine.pmu("ibs_op") != nullptr &&
      ((attr.type == PERF_TYPE_HARDWARE && attr.config == PERF_COUNT_HW_CPU_CYCLES) ||
       (attr.type == PERF_TYPE_RAW && (attr.config == 0x76 || attr.config == 0xc1)));
  const uint64_t limit = forwarded ? kHighestIbsPrecision : 0;
  limit_precision(counter, limit);
  if (attr.precise_ip > limit && !machine.options().encode_only) {
    return unsupported(
        mistake("on AMD only cycles, r76 and rc1 can be precise, up to :pp, and only with IBS",
                "use :P for the highest precision that the event has"));
  }
  return forwarded && attr.precise_ip > 0 ? settle_ibs(counter, true) : Status{};
}

Result<bool> intel_has_address(const Candidate& candidate, uint64_t selector, Machine& machine) {
  if (candidate.entry != nullptr && candidate.entry->has_address) return true;
  const Pmu& pmu = *candidate.pmu;
  if (candidate.entry != nullptr || !pmu.is_core()) return false;
  return std::ranges::any_of(TRY(machine.table(pmu.cpu))->events, [&](const TableEvent& event) {
    return event.has_address && event.is_on(pmu.name) && config_of(pmu, event.terms) == selector;
  });
}

// On older models the kernel leaves these parts of the weight unwritten.
bool has_retire_latency(const Pmu& pmu) {
  return (pmu.model.ends_with("_hybrid") && pmu.model != "alderlake_hybrid") ||
         pmu.model == "granite_rapids" || pmu.model == "panthercove" || pmu.model == "crestmont" ||
         pmu.model == "darkmont";
}

bool has_instruction_latency(const Pmu& pmu) {
  return has_retire_latency(pmu) || pmu.aliases.contains("mem-loads-aux") ||
         pmu.model == "alderlake_hybrid" || pmu.model == "gracemont" ||
         pmu.model == "sapphire_rapids";
}

// From Sandy Bridge to Skylake any event opens as precise, but only those that are counted at
// retirement make records. The driver replaces cycles with one of those.
bool makes_records(const perf_event_attr& attr, const Pmu& pmu) {
  constexpr std::string_view kOpenAny[] = {"sandybridge", "ivybridge", "haswell", "broadwell",
                                           "skylake"};
  if (std::ranges::count(kOpenAny, pmu.model) == 0) return true;
  const uint64_t code = attr.config & 0xff;
  switch (attr.type) {
    case PERF_TYPE_HARDWARE:
      return code == PERF_COUNT_HW_CPU_CYCLES || code == PERF_COUNT_HW_INSTRUCTIONS ||
             code == PERF_COUNT_HW_BRANCH_INSTRUCTIONS || code == PERF_COUNT_HW_BRANCH_MISSES;
    case PERF_TYPE_HW_CACHE:
      return code == PERF_COUNT_HW_CACHE_BPU ||
             ((code == PERF_COUNT_HW_CACHE_L1D || code == PERF_COUNT_HW_CACHE_DTLB) &&
              attr.config >> 16 == PERF_COUNT_HW_CACHE_RESULT_ACCESS);
    default:  // But for machine clears, interrupts and branch-record events.
      return attr.config == 0x3c ||
             (code >= 0xc0 && code <= 0xd4 && code != 0xc3 && code != 0xcb && code != 0xcc);
  }
}

perf_event_attr auxiliary_leader(const perf_event_attr& member, uint64_t config) {
  perf_event_attr leader = member;
  leader.config = config;
  leader.config1 = leader.config2 = 0;
  leader.precise_ip = 0;
  return leader;
}

Status settle_intel(Candidate& candidate, Machine& machine) {
  Counter& counter = candidate.counter;
  perf_event_attr& attr = counter.attr;
  const Pmu& pmu = *candidate.pmu;
  counter.driver = Counter::Driver::kIntel;
  const bool is_raw = attr.type == pmu.type;
  const uint64_t selector = attr.config & kIntelSelectorBits;
  if (topdown_role(counter) == TopdownRole::kFraction && !machine.options().encode_only &&
      !machine.options().only_counts) {
    return mistake("it is a top-down metric, a share of the slots, and cannot be sampled",
                   "count it with `bpfsamp stat`, or sample one of the topdown.*_slots events");
  }
  const bool loads = is_raw && selector == alias_config(pmu, "mem-loads");
  const bool stores = is_raw && selector == alias_config(pmu, "mem-stores");
  const bool needs_pebs =
      candidate.wants_precision || loads || (stores && selector != kIntelAllStores);
  if (needs_pebs && attr.precise_ip == 0) counter.highest_precision = true;
  counter.needs_precision = needs_pebs;
  if (!needs_pebs && !makes_records(attr, pmu)) {
    limit_precision(counter, 0);
    if (attr.precise_ip > 0 && !machine.options().encode_only) {
      return mistake("this CPU makes no precise records of it",
                     "leave out :p, or use :P for the highest precision that the event has");
    }
  }

  const uint64_t limit = std::min(pmu.max_precise.value_or(UINT64_MAX), kHighestPebsPrecision);
  limit_precision(counter, limit);
  if (!machine.options().encode_only && (attr.precise_ip > limit || (needs_pebs && limit == 0))) {
    if (limit > 0)
      return unsupported(
          mistake(fmt::format("this PMU's highest precision is {}", limit), "use :P"));
    return unsupported(
        failure("it needs precise sampling (PEBS), which this machine does not offer",
                "most hypervisors hide PEBS; sample on the host, or without :p"));
  }
  if (attr.precise_ip == 0) return {};

  const bool memory = loads || stores;
  if (memory) counter.mem_op = loads ? PERF_MEM_OP_LOAD : PERF_MEM_OP_STORE;
  counter.supplies = {
      .address = memory || (is_raw && TRY(intel_has_address(candidate, selector, machine))),
      .memory = memory,
      .insn_latency = memory && has_instruction_latency(pmu),
      .retire_latency = has_retire_latency(pmu),
      .transaction = pmu.fields.contains("in_tx"),
      .precise = true};
  if (const auto auxiliary = alias_config(pmu, "mem-loads-aux"); auxiliary && loads) {
    counter.leader = auxiliary_leader(attr, *auxiliary);
    attr.pinned = attr.exclusive = 0;
  }
  return {};
}

void settle_power(Counter& counter, const Pmu& pmu) {
  counter.driver = Counter::Driver::kPower;
  limit_precision(counter, 0);
  if (counter.attr.type != pmu.type || (counter.attr.config & kPowerMarked) == 0) return;
  const bool stage_cycles = is_power10_or_later(pmu.cpu);
  counter.supplies = {.address = true,
                      .memory = true,
                      .insn_latency = stage_cycles,
                      .retire_latency = stage_cycles,
                      .precise = true};
}

bool is_fault(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE && (attr.config == PERF_COUNT_SW_PAGE_FAULTS ||
                                             attr.config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
                                             attr.config == PERF_COUNT_SW_PAGE_FAULTS_MAJ);
}

}  // namespace

Status settle_sample_source(Candidate& candidate, Machine& machine) {
  Counter& counter = candidate.counter;
  if (const Pmu* pmu = candidate.pmu) {
    if (pmu->name.starts_with("ibs_")) return settle_ibs_pmu(counter, *pmu);
    if (pmu->fields.contains("ldlat") || pmu->cpu.is_intel())
      return settle_intel(candidate, machine);
    if (pmu->cpu.is_amd()) return settle_amd(counter, machine);
    if (pmu->is_core() && pmu->cpu.arch == Arch::kPowerPc) {
      settle_power(counter, *pmu);
      return {};
    }
  }
  limit_precision(counter, 0);
  // The kernel ignores :p on these, except that it then refuses a BPF program that takes stacks.
  const bool maybe_pebs =
      candidate.pmu != nullptr && candidate.pmu->is_core() && candidate.pmu->cpu.arch == Arch::kX86;
  if (!maybe_pebs && !machine.options().encode_only) counter.attr.precise_ip = 0;
  if (is_fault(counter.attr)) counter.supplies.address = true;
  return {};
}

}  // namespace bpfsamp::events
