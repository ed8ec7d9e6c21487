#include "events/unknown_event.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"
#include "events/generic_events.h"
#include "events/hook_events.h"
#include "events/libpfm.h"
#include "events/lookup.h"

namespace bpfsamp::events {
namespace {

constexpr const char* kSeeList = "`bpfsamp list` shows this machine's events";
constexpr const char* kSpeNeverReachesBpf =
    "arm64's Statistical Profiling Extension (SPE) writes its records to a trace buffer and never "
    "runs a BPF program";
constexpr const char* kSpeAlternatives = "use `perf mem record`, or page-faults for data addresses";

Unexpected metric_error() {
  return mistake("it is a metric, a formula over several counts, and cannot be sampled",
                 "name it with -M");
}

Unexpected no_memory_sampling_error(const Machine& machine) {
  if (machine.cpu().arch == Arch::kArm64) {
    return unsupported(
        mistake(fmt::format("it needs SPE here, but {}", kSpeNeverReachesBpf), kSpeAlternatives));
  }
  if (machine.cores().empty()) return no_pmu_error();
  return unsupported(
      failure("this machine's PMU does not offer it: it takes Intel PEBS, AMD IBS or POWER9, "
              "and most hypervisors hide those",
              "page-faults gives data addresses everywhere"));
}

Result<std::vector<const EventTable*>> own_tables(Machine& machine) {
  std::vector<const EventTable*> tables = {TRY(machine.table(machine.cpu()))};
  for (const Pmu* core : machine.cores()) tables.push_back(TRY(machine.table(core->cpu)));
  return tables;
}

std::vector<std::string> own_names(const std::vector<const EventTable*>& tables,
                                   const Machine& machine) {
  std::vector<std::string> names = {"mem-loads", "mem-stores"};
  for (const GenericEvent& event : generic_events()) names.push_back(event.name);
  for (const HookEvent& event : hook_events()) names.emplace_back(event.name);
  for (const EventTable* table : tables) {
    for (const TableEvent& event : table->events) {
      if (event.pmu.starts_with("cpu")) names.emplace_back(event.name);
    }
  }
  for (const Pmu& pmu : machine.pmus()) {
    for (const auto& alias : pmu.aliases) names.push_back(alias.first);
  }
  for (const std::string& pmu : libpfm_cores(machine)) {
    for (const libpfm::NamedEvent& event : libpfm::events_of(pmu)) names.push_back(event.name);
  }
  return names;
}

// Fails with the reason, if this machine's own tables have the name.
Status explain_own_name(const std::string& name, const std::vector<const EventTable*>& tables,
                        const Machine& machine) {
  for (const EventTable* table : tables) {
    const std::vector<const TableEvent*> entries = table->named(name);
    if (entries.empty()) continue;
    const std::string_view pmu = entries.front()->pmu;
    if (pmu == "uncore") return uncore_error();
    if (pmu == "metric") return metric_error();
    if (machine.cores().empty()) return no_pmu_error();
    return unsupported(mistake(fmt::format("it is an event of another kind of core ({})",
                                           pmu == "cpu" ? table->name : pmu),
                               "without a PMU's name, an event opens on the cores that have it"));
  }
  if (name.starts_with("unc_")) return uncore_error();
  if (name.starts_with("tma_") ||
      std::ranges::count(built_in_metrics(), name, &TableMetric::name) > 0)
    return metric_error();
  return {};
}

Status explain_foreign_name(const std::string& name, const std::string& fix, const CpuId& cpu) {
  constexpr size_t kShown = 3;
  const std::map<std::string, std::string> tables = tables_naming(name);
  std::vector<std::string> owners;
  for (const auto& [table, pmu] : tables) {
    if (pmu.starts_with("cpu")) owners.push_back(table);
  }
  if (tables.empty()) return {};
  if (owners.empty()) return tables.begin()->second == "metric" ? metric_error() : uncore_error();
  if (owners.size() > kShown + 1) {
    owners[kShown] = fmt::format("{} more", owners.size() - kShown);
    owners.resize(kShown + 1);
  }
  return unsupported(mistake(fmt::format("it is an event of another CPU ({}), not of this {}",
                                         fmt::join(owners, ", "), cpu.text),
                             fix.empty() ? kSeeList : fix));
}

Status explain_name(const std::string& typed, Machine& machine) {
  const std::string name = split_prefix(typed).prefix;
  if (name == "mem-loads" || name == "mem-stores") return no_memory_sampling_error(machine);
  if (name.starts_with("topdown-") && machine.cores().empty()) return no_pmu_error();
  const std::vector<const EventTable*> tables = TRY(own_tables(machine));
  TRY(explain_own_name(name, tables, machine));

  const std::vector<std::string> names = own_names(tables, machine);
  std::string fix = did_you_mean(typed, names);
  if (fix.empty()) fix = did_you_mean(name, names);
  const bool has_table = std::ranges::any_of(tables, [](auto* it) { return !it->name.empty(); });
  if (fix.empty() && !has_table) {
    fix = fmt::format("no event table covers the CPU {}; --event-tables reads a newer kernel's",
                      machine.cpu().text);
  }
  TRY(explain_foreign_name(name, fix, machine.cpu()));
  if (fix.empty() && !libpfm::pmus()) fix = "for libpfm4's names, install the package libpfm4";
  return mistake(kUnknownEvent, fix.empty() ? kSeeList : fix);
}

}  // namespace

Unexpected unknown_event_error(const std::string& name, Machine& machine) {
  return Unexpected(explain_name(name, machine).error());
}

Unexpected unknown_pmu_error(const std::string& name, Machine& machine) {
  if (name.starts_with("uncore")) return uncore_error();
  if (name == "uretprobe") {
    return mistake("a uprobe measures whole calls if the query names duration or retval",
                   "write uprobe:PATH:FUNCTION, with --hist duration or --by retval");
  }
  if (name.starts_with("arm_spe")) return mistake(kSpeNeverReachesBpf, kSpeAlternatives);
  if (machine.cores().empty() && (name == "cpu" || name == "cpu_core" || name == "cpu_atom")) {
    return no_pmu_error();
  }
  // NAME/period=1/ has the same shape, so the name may have been meant as an event.
  Unexpected as_event = unknown_event_error(name, machine);
  std::vector<std::string> names;
  for (const Pmu& pmu : machine.pmus()) {
    if (pmu.kind != Pmu::Kind::kUncore) names.push_back(pmu.name);
  }
  if (as_event.value().cause != kUnknownEvent) return as_event;
  std::string fix = did_you_mean(name, names);
  if (fix.empty() && as_event.value().fix.ends_with('?')) fix = as_event.value().fix;
  if (fix.empty()) fix = fmt::format("this machine's PMUs are: {}", fmt::join(names, ", "));
  return unsupported(mistake(fmt::format("unknown event or PMU '{}'", name), fix));
}

Unexpected no_pmu_error() {
  return unsupported(
      failure("this machine has no PMU (hardware performance counters), as is usual in a "
              "virtual machine",
              "use a software event such as cpu-clock or page-faults, or enable the "
              "hypervisor's virtual PMU"));
}

Unexpected uncore_error() {
  return mistake(
      "it is an uncore event, which counts for a whole socket and cannot be sampled or told apart "
      "by task",
      "count it with `perf stat`, or use an event of the core");
}

Status check_reaches_bpf(const Pmu& pmu, const Machine& machine) {
  if (pmu.name.starts_with("arm_spe")) return mistake(kSpeNeverReachesBpf, kSpeAlternatives);
  if (pmu.kind == Pmu::Kind::kUncore) return uncore_error();
  if (pmu.name == "uprobe" || pmu.name == "kprobe" || pmu.name == "breakpoint") {
    return mistake(fmt::format("the PMU '{}' takes no terms here", pmu.name),
                   "write uprobe:PATH:SYMBOL, mem:0xADDRESS, or a tracepoint's SYSTEM:NAME");
  }
  if (machine.options().encode_only) return {};
  if (pmu.name == "intel_pt" || pmu.name == "intel_bts" || pmu.name == "cs_etm") {
    return mistake(fmt::format("'{}' writes a trace and never runs a BPF program", pmu.name));
  }
  if (pmu.name == "msr" && !machine.options().only_counts)
    return mistake("the PMU 'msr' can only count, and cannot be sampled");
  return {};
}

std::string did_you_mean(std::string_view typed, const std::vector<std::string>& names) {
  const std::string nearest = nearest_name(typed, names);
  return nearest.empty() ? "" : fmt::format("did you mean '{}'?", nearest);
}

}  // namespace bpfsamp::events
