#include "events/resolver.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
#include "events/breakpoint.h"
#include "events/modifiers.h"
#include "events/sample_source.h"
#include "events/unknown_event.h"
#include "events/uprobe.h"
#include "events/usdt.h"

namespace bpfsamp::events {
namespace {

Result<uint64_t> rate_of(const PmuTerm& term) {
  const uint64_t rate = TRY(term_number(term));
  if (term.value && rate > 0 && rate <= INT64_MAX) return rate;
  return mistake(fmt::format("'{}' needs a value from 1 to 2^63 - 1", term.name));
}

// Takes out the terms that every event has, and gives back those for the PMU.
Result<Terms> apply_common_terms(const Terms& terms, Event& event) {
  Terms fields;
  for (const PmuTerm& term : terms) {
    if (term.name == "period") {
      event.period = TRY(rate_of(term));
    } else if (term.name == "freq") {
      event.frequency = TRY(rate_of(term));
    } else if (term.name == "name" && term.value) {
      event.name = *term.value;
    } else {
      fields.push_back(term);
    }
  }
  if (event.period != 0 && event.frequency != 0) {
    return mistake("it has both a period and a frequency", "keep one of period= and freq=");
  }
  return fields;
}

Status apply_fields(const Terms& fields, Candidate& candidate) {
  for (const std::string& parameter : candidate.parameters) {
    if (std::ranges::find(fields, parameter, &PmuTerm::name) == fields.end()) {
      return mistake(fmt::format("it needs a value for '{}'", parameter));
    }
  }
  if (fields.empty()) return {};
  const auto threshold = std::ranges::find(fields, "ldlat", &PmuTerm::name);
  if (threshold != fields.end() && candidate.counter.only == Counter::Only::kLoads &&
      !is_field(*candidate.pmu, "ldlat")) {
    return unsupported(
        mistake("this CPU's IBS has no ldlat",
                fmt::format("use --filter 'latency > {}'", threshold->value.value_or("N"))));
  }
  if (candidate.pmu == nullptr || candidate.pmu->type != candidate.counter.attr.type) {
    return mistake(fmt::format("it has no term '{}'", fields.front().name),
                   "it takes period, freq and name");
  }
  return encode_terms(*candidate.pmu, fields, candidate.counter.attr);
}

// In PMU/.../, the event's name is a bare word or the value of event=.
std::optional<std::string> take_event_name(Terms& terms, const PmuList& pmus) {
  const auto found = std::ranges::find_if(terms, [&](const PmuTerm& term) {
    if (term.value) return term.name == "event" && isalpha(term.value->front()) != 0;
    return term.name != "period" && term.name != "freq" && term.name != "name" &&
           std::ranges::none_of(pmus, [&](const Pmu* pmu) { return is_field(*pmu, term.name); });
  });
  if (found == terms.end()) return std::nullopt;
  std::string name = lower_case(found->value.value_or(found->name));
  terms.erase(found);
  return name;
}

Candidates with_modifiers(Candidates candidates, std::string_view letters) {
  for (Candidate& candidate : candidates) candidate.modifiers += letters;
  return candidates;
}

}  // namespace

Result<std::vector<Event>> Resolver::resolve(Spec spec) {
  const auto [prefix, rest] = split_prefix(spec.head);
  const bool has_colon = spec.head.find(':') != std::string::npos;
  if (has_colon && prefix == "uprobe") return std::vector{TRY(resolve_uprobe(spec))};
  if (has_colon && prefix == "usdt") return std::vector{TRY(resolve_usdt(spec))};
  if (const HookEvent* hook = find_hook_event(prefix); hook != nullptr && are_modifiers(rest))
    return std::vector{TRY(resolve_hook_event(spec, *hook))};
  Candidates candidates;
  if (has_colon && prefix == "mem") {
    candidates.emplace_back();
    candidates[0].counter = TRY(breakpoint_counter(rest, candidates[0].modifiers));
  } else if (const auto generic = find_generic_event(prefix);
             generic && (are_modifiers(rest) || tracefs_lacks(prefix))) {
    candidates = with_modifiers(TRY(find_generic(*generic)), rest);
  } else {
    TRY(machine_.load());
    const PmuList pmus = spec.has_slashes && !has_colon ? machine_.pmus_named(prefix) : PmuList{};
    if (!pmus.empty()) {
      candidates = TRY(find_on_pmus(spec, pmus));
    } else if (!are_modifiers(rest) && !tracefs_lacks(prefix)) {
      return resolve_tracepoints(spec);
    } else {
      candidates = TRY(find_unqualified(spec));
    }
  }
  if (candidates.empty()) return explain_unknown(spec);
  return std::vector{TRY(complete(spec, std::move(candidates)))};
}

Result<Candidates> Resolver::find_generic(const GenericEvent& event) {
  if (event.type != PERF_TYPE_SOFTWARE) {
    TRY(machine_.load());
    if (machine_.cores().empty() && !machine_.options().encode_only) return no_pmu_error();
  }
  return look_up_generic(event, machine_.cores(), machine_);
}

Result<Candidates> Resolver::find_on_pmus(Spec& spec, const PmuList& pmus) {
  for (const Pmu* pmu : pmus) TRY(check_reaches_bpf(*pmu, machine_));
  Candidates candidates;
  const std::optional<std::string> name = take_event_name(spec.terms, pmus);
  if (!name) {
    for (const Pmu* pmu : pmus) candidates.push_back(candidate_on(*pmu));
    return candidates;
  }
  candidates = TRY(look_up_name(*name, pmus, machine_));
  if (!candidates.empty()) return candidates;
  if (const auto generic = find_generic_event(*name)) {
    const bool software = generic->type == PERF_TYPE_SOFTWARE;
    if (software ? pmus[0]->type == PERF_TYPE_SOFTWARE : pmus[0]->is_core()) {
      return look_up_generic(*generic, pmus, machine_);
    }
  }
  // AMD's memory events are not on the core PMU, but people type them the Intel way.
  if (pmus[0]->is_core()) {
    candidates = TRY(look_up_name(*name, machine_.pmus_named("ibs_op"), machine_));
    if (!candidates.empty()) return candidates;
  }
  Unexpected error = unknown_event_error(*name, machine_);
  std::vector<std::string> fields;
  for (const auto& field : pmus[0]->fields) fields.push_back(field.first);
  if (const std::string fix = did_you_mean(*name, fields);
      !fix.empty() && error.value().cause == kUnknownEvent) {
    return mistake(fmt::format("unknown event or term '{}'", *name), fix);
  }
  return error;
}

Result<Candidates> Resolver::find_unqualified(const Spec& spec) {
  const auto [name, rest] = split_prefix(spec.head);
  Candidates candidates = TRY(look_up_name(name, machine_.cores(), machine_));
  for (const Pmu& pmu : machine_.pmus()) {
    if (!candidates.empty()) break;
    if (pmu.is_core()) continue;
    candidates = TRY(look_up_name(name, {&pmu}, machine_));
    if (!candidates.empty()) TRY(check_reaches_bpf(pmu, machine_));
  }
  const bool qualified = rest.starts_with(':');
  if (!candidates.empty() && are_modifiers(rest) && !qualified) {
    return with_modifiers(candidates, rest);
  }
  Result<Candidates> other = find_in_libpfm_syntax(spec);
  // After a table's EVENT.UMASK, bare letters were meant as perf's modifiers.
  const bool perf_syntax = !candidates.empty() && name.find('.') != std::string::npos &&
                           rest.find('=') == std::string_view::npos;
  if (other ? other->empty() : perf_syntax) return with_modifiers(candidates, rest);
  return other;
}

Result<Candidates> Resolver::find_in_libpfm_syntax(const Spec& spec) {
  Result<Candidates> from_library = look_up_libpfm(spec.head, machine_);
  if (from_library && !from_library->empty()) return from_library;
  // EVENT:UMASK also works for the CPUs that are newer than the library.
  const auto [event, rest] = split_prefix(spec.head);
  const auto [umask, letters] = split_prefix(rest);
  if (are_modifiers(letters)) {
    Candidates found = TRY(look_up_name(event + '.' + umask, machine_.cores(), machine_));
    if (!found.empty()) return with_modifiers(std::move(found), letters);
  }
  // The library also takes a dot for a colon, so it would claim misspelt names of the tables.
  if (!from_library && from_library.error().kind == Error::Kind::kMistake &&
      event.find('.') != std::string::npos && are_modifiers(rest)) {
    return Candidates{};
  }
  return from_library;
}

const Result<Tracefs>& Resolver::tracefs() {
  if (!tracefs_) tracefs_ = Tracefs::open(machine_.sysfs());
  return *tracefs_;
}

bool Resolver::tracefs_lacks(const std::string& system) {
  const bool vendor_name = system.find('.') != std::string::npos;
  return vendor_name || !tracefs() || !tracefs()->has_system(system);
}

Result<std::vector<Event>> Resolver::resolve_tracepoints(const Spec& spec) {
  const auto [system, rest] = split_prefix(spec.head);
  const auto [name, letters] = split_prefix(rest);
  const std::vector<std::string> tracepoints = tracefs()->find(system, name);
  if (tracepoints.empty()) {
    const std::string fix = did_you_mean(system + ':' + name, tracefs()->find("*", "*"));
    return unsupported(mistake("unknown tracepoint",
                               fix.empty() ? fmt::format("see `bpfsamp list {}:`", system) : fix));
  }
  const bool is_glob = spec.head.find_first_of("*?[") != std::string::npos;
  std::vector<Event> events;
  for (const std::string& tracepoint : tracepoints) {
    Candidate candidate{.counter = {.pmu = "tracepoint"}, .modifiers = std::string(letters)};
    candidate.counter.attr.type = PERF_TYPE_TRACEPOINT;
    candidate.counter.attr.config = TRY(tracefs()->id(tracepoint));
    events.push_back(TRY(complete(spec, {candidate})));
    if (is_glob) events.back().name = tracepoint;
    events.back().fields = tracefs()->fields(tracepoint);
    // Only x86 keeps a result apart from the first argument.
    if ((tracepoint.starts_with("syscalls:") || tracepoint.starts_with("raw_syscalls:")) &&
        (kHostArch == Arch::kX86 || tracepoint.find(":sys_enter") != std::string::npos)) {
      events.back().arguments = Convention::kSystemCall;
    }
  }
  return events;
}

Result<Event> Resolver::resolve_hook_event(const Spec& spec, const HookEvent& hook) {
  if (!split_prefix(spec.head).rest.empty() || !(spec.modifiers + spec.group_modifiers).empty())
    return mistake("it takes no modifiers", "use --filter to leave samples out");
  Event event = TRY(complete(spec, {{.counter = hook.counter()}}));
  event.kind = hook.kind;
  event.counters.front().supplies = hook.supplies;
  if (hook.supplies.syscall) event.arguments = Convention::kSystemCall;
  return event;
}

Result<Event> Resolver::complete_probes(const Spec& spec, const std::string& path,
                                        const std::vector<uint64_t>& offsets) {
  const Result<Pmu> pmu = read_pmu(machine_.devices(), "uprobe");
  if (!pmu)
    return unsupported(failure("this kernel has no uprobes", "it needs CONFIG_UPROBE_EVENTS"));
  Candidates candidates;
  for (const uint64_t offset : offsets) {
    candidates.push_back({.counter = candidate_on(*pmu).counter});
    candidates.back().counter.attr.probe_offset = offset;
  }
  Event event = TRY(complete(spec, std::move(candidates)));
  event.uprobe_path = path;
  return event;
}

Result<Event> Resolver::resolve_uprobe(const Spec& spec) {
  const UprobeTarget target = TRY(find_uprobe_target(split_prefix(spec.head).rest));
  Event event = TRY(complete_probes(spec, target.path, target.offsets));
  event.kind = Kind::kUprobe;
  event.arguments = target.arguments;
  for (Counter& counter : event.counters) counter.supplies.calls = true;
  return event;
}

Result<Event> Resolver::resolve_usdt(const Spec& spec) {
  constexpr int kSemaphoreShift = 32;  // The PMU's ref_ctr_offset.
  const UsdtTarget target = TRY(find_usdt_target(split_prefix(spec.head).rest));
  std::vector<uint64_t> offsets;
  for (const UsdtSite& site : target.sites) offsets.push_back(site.offset);
  Event event = TRY(complete_probes(spec, target.path, offsets));
  event.kind = Kind::kUsdt;
  event.fields = target.fields();
  for (size_t i = 0; i < offsets.size(); ++i) {
    event.counters[i].attr.config |= target.sites[i].semaphore << kSemaphoreShift;
    event.operands.push_back(target.sites[i].operands);
  }
  return event;
}

Result<Event> Resolver::complete(const Spec& spec, Candidates candidates) {
  Event event{.name = spec.text,
              .period = candidates[0].period,
              .frequency = candidates[0].frequency,
              .group = spec.group,
              .spec = spec.text};
  const Terms fields = TRY(apply_common_terms(spec.terms, event));
  for (Candidate& candidate : candidates) {
    TRY(apply_fields(fields, candidate));
    TRY(apply_modifiers(candidate.modifiers + spec.modifiers + spec.group_modifiers,
                        candidate.counter));
    TRY(settle_sample_source(candidate, machine_));
    if (candidate.counter.attr.type == PERF_TYPE_TRACEPOINT) event.kind = Kind::kTracepoint;
    event.counters.push_back(std::move(candidate.counter));
  }
  return event;
}

Unexpected Resolver::explain_unknown(const Spec& spec) {
  const auto [name, rest] = split_prefix(spec.head);
  if (spec.has_slashes && rest.empty()) return unknown_pmu_error(name, machine_);
  Unexpected error = unknown_event_error(spec.head, machine_);
  const bool may_be_tracepoint = !are_modifiers(rest) && !rest.starts_with(':') &&
                                 name.find('.') == std::string::npos &&
                                 error.value().cause == kUnknownEvent;
  if (!may_be_tracepoint) return error;
  if (!tracefs()) return error.value().fix.ends_with('?') ? error : Unexpected(tracefs().error());
  const std::string fix = did_you_mean(spec.head, tracefs()->find("*", "*"));
  if (!fix.empty()) error.value().fix = fix;
  return error;
}

}  // namespace bpfsamp::events
