#include "events/usual_pmus.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "base/text.h"

namespace bpfsamp::events {
namespace {

constexpr uint32_t kFirstDynamicType = 10;
constexpr uint64_t kPower9 = 0x4e;
constexpr uint64_t kPower10 = 0x80;
constexpr uint64_t kPowerCompatibility = 0xff;

Pmu usual_core(const CpuId& id, std::string name, uint32_t type) {
  return {.name = std::move(name), .kind = Pmu::Kind::kCore, .type = type, .cpu = id};
}

// `fields` has NAME=FORMAT pairs between spaces.
void add_fields(Pmu& pmu, std::string_view fields) {
  for (const std::string_view field : split(fields, ' ')) {
    const size_t equals = field.find('=');
    pmu.fields[std::string(field.substr(0, equals))] =
        parse_field(field.substr(equals + 1)).value_or(FormatField{});
  }
}

constexpr std::string_view kX86Fields =
    "event=config:0-7 umask=config:8-15 edge=config:18 inv=config:23 cmask=config:24-31";

// The part of the terms that selects the event.
std::string event_and_umask(const TableEvent& event) {
  return event.terms.substr(0, event.terms.find(',', event.terms.find("umask=")));
}

bool has_wide_umask(const TableEvent& event) {
  const std::string selector = event_and_umask(event);
  return selector.find("umask=") != std::string::npos &&
         parse_number(selector.substr(selector.rfind('=') + 1)) > 0xff;
}

void add_intel_memory_aliases(Pmu& pmu, const EventTable& table) {
  const auto loads = std::ranges::find_if(table.events, [&](const TableEvent& event) {
    return event.is_on(pmu.name) && event.terms.find("ldlat=") != std::string::npos;
  });
  if (loads == table.events.end()) return;
  pmu.aliases["mem-loads"] = event_and_umask(*loads) + ",ldlat=3";
  for (const char* name : {"mem_trans_retired.store_sample", "mem_trans_retired.precise_store",
                           "mem_uops_retired.store_latency", "mem_inst_retired.all_stores",
                           "mem_uops_retired.all_stores"}) {
    if (const TableEvent* stores = table.find(name, pmu.name)) {
      pmu.aliases.try_emplace("mem-stores", event_and_umask(*stores));
    }
  }
  if (pmu.model == "sapphire_rapids" || (table.name == "alderlake" && pmu.name == "cpu_core")) {
    pmu.aliases["mem-loads-aux"] = "event=0x03,umask=0x82";
  }
}

void add_topdown_aliases(Pmu& pmu, const EventTable& table) {
  constexpr std::pair<const char*, const char*> kShares[] = {
      {"retiring", "retiring"}, {"bad-spec", "bad_speculation"},
      {"fe-bound", "fe_bound"}, {"be-bound", "be_bound"},
      {"heavy-ops", ""},        {"br-mispredict", ""},
      {"fetch-lat", ""},        {"mem-bound", ""}};
  const bool has_fractions = table.find("topdown.slots", pmu.name) != nullptr;
  const bool has_level_2 = table.find("topdown.memory_bound_slots", pmu.name) != nullptr;
  if (has_fractions) pmu.aliases["slots"] = "event=0x00,umask=0x4";
  for (int i = 0; i < (has_level_2 ? 8 : 4); ++i) {
    const std::string alias = fmt::format("topdown-{}", kShares[i].first);
    if (has_fractions) {
      pmu.aliases[alias] = fmt::format("event=0x00,umask={:#x}", 0x80 + i);
    } else if (const TableEvent* event =
                   table.find(fmt::format("topdown_{}.all", kShares[i].second), pmu.name)) {
      pmu.aliases[alias] = event->terms;
    }
  }
}

// The driver's caps/pmu_name, for the models on which it decides anything.
std::string intel_model(const std::string& table, bool hybrid) {
  if (hybrid) return table + "_hybrid";
  if (table == "sapphirerapids" || table == "emeraldrapids") return "sapphire_rapids";
  if (table == "graniterapids") return "granite_rapids";
  if (table == "alderlaken") return "gracemont";
  if (table == "sierraforest" || table == "grandridge") return "crestmont";
  return table == "clearwaterforest" ? "darkmont" : table;
}

std::vector<Pmu> usual_intel_pmus(const CpuId& id, const EventTable& table) {
  std::set<std::string> names;
  for (const TableEvent& event : table.events) {
    if (event.pmu.starts_with("cpu_")) names.emplace(event.pmu);
  }
  const bool hybrid = !names.empty();
  if (!hybrid) names.emplace("cpu");
  const bool wide = std::ranges::any_of(table.events, has_wide_umask);
  std::vector<Pmu> pmus;
  uint32_t next_type = kFirstDynamicType;
  for (const std::string& name : names) {
    Pmu pmu = usual_core(id, name, !hybrid || name == "cpu_core" ? +PERF_TYPE_RAW : next_type++);
    add_fields(pmu, kX86Fields);
    add_fields(pmu,
               "pc=config:19 any=config:21 offcore_rsp=config1:0-63 ldlat=config1:0-15 "
               "frontend=config1:0-23");
    if (wide) add_fields(pmu, "umask=config:8-15,40-47 eq=config:36");
    if (table.find("rtm_retired.start", name) != nullptr) {
      add_fields(pmu, "in_tx=config:32 in_tx_cp=config:33");
    }
    pmu.model = intel_model(table.name, hybrid);
    add_intel_memory_aliases(pmu, table);
    add_topdown_aliases(pmu, table);
    pmus.push_back(std::move(pmu));
  }
  return pmus;
}

std::vector<Pmu> usual_amd_pmus(const CpuId& id) {
  Pmu core = usual_core(id, "cpu", PERF_TYPE_RAW);
  add_fields(core, kX86Fields);
  add_fields(core, "event=config:0-7,32-35");
  core.max_precise = 0;
  Pmu fetch{.name = "ibs_fetch", .type = kFirstDynamicType};
  add_fields(fetch, "rand_en=config:57");
  Pmu op{.name = "ibs_op", .type = kFirstDynamicType + 1};
  add_fields(op, "cnt_ctl=config:19");
  return {core, fetch, op};
}

Pmu usual_power_pmu(const CpuId& id) {
  Pmu pmu = usual_core(id, "cpu", PERF_TYPE_RAW);
  add_fields(pmu, "event=config:0-49 pmcxsel=config:0-7 mark=config:8 unit=config:12-15");
  add_fields(pmu, "pmc=config:16-19");
  if (id.number >> 16 == kPower9) add_fields(pmu, "event=config:0-51");
  if (is_power10_or_later(id)) add_fields(pmu, "event=config:0-59");
  add_marked_aliases(pmu);
  return pmu;
}

}  // namespace

std::vector<Pmu> usual_pmus(const CpuId& id, const EventTable& table) {
  if (id.arch == Arch::kPowerPc) return {usual_power_pmu(id)};
  if (id.arch == Arch::kX86) return id.is_amd() ? usual_amd_pmus(id) : usual_intel_pmus(id, table);
  Pmu pmu = usual_core(id, "armv8_pmuv3_0", kFirstDynamicType);
  add_fields(pmu, "event=config:0-15 long=config1:0");
  return {pmu};
}

void add_marked_aliases(Pmu& pmu) {
  const bool power10 = is_power10_or_later(pmu.cpu);
  if (!power10 && pmu.cpu.number >> 16 != kPower9) return;
  pmu.aliases.try_emplace("mem-loads", power10 ? "event=0x35340401e0" : "event=0x34340401e0");
  pmu.aliases.try_emplace("mem-stores", power10 ? "event=0x353c0401e0" : "event=0x343c0401e0");
}

bool is_power10_or_later(const CpuId& id) {
  const uint64_t version = id.number >> 16;
  return id.arch == Arch::kPowerPc && version >= kPower10 && version < kPowerCompatibility;
}

}  // namespace bpfsamp::events
