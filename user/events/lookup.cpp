#include "events/lookup.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
#include "events/libpfm.h"
#include "events/unknown_event.h"

namespace bpfsamp::events {
namespace {

Status apply_definition(std::string_view definition, Candidate& candidate) {
  Terms fields;
  for (PmuTerm& term : TRY(parse_terms(definition))) {
    if (term.name == "period") {
      candidate.counter.default_period = TRY(term_number(term));
    } else if (term.value == "?") {
      candidate.parameters.push_back(std::move(term.name));
    } else {
      fields.push_back(std::move(term));
    }
  }
  return encode_terms(*candidate.pmu, fields, candidate.counter.attr);
}

// IBS has one event for all ops, so the kind of access is chosen afterwards.
std::optional<Candidate> look_up_ibs_memory(const std::string& name, const Pmu& pmu) {
  if (pmu.name != "ibs_op" || (name != "mem-loads" && name != "mem-stores")) return std::nullopt;
  Candidate candidate = candidate_on(pmu);
  candidate.counter.only = name == "mem-loads" ? Counter::Only::kLoads : Counter::Only::kStores;
  return candidate;
}

// libpfm4 spells precision as precise=N, and takes one privilege level per colon.
std::string take_perf_modifiers(std::string_view& text) {
  std::string letters;
  for (size_t colon = 0; (colon = text.rfind(':')) != std::string_view::npos;) {
    const std::string_view last = text.substr(colon + 1);
    if (last.empty() || last.find_first_not_of("ukpP") != std::string_view::npos) break;
    letters += last;
    text = text.substr(0, colon);
  }
  return letters;
}

Result<std::vector<std::string>> named_libpfm_pmu(const std::string& name, const Machine& machine) {
  const std::vector<libpfm::PmuInfo> known = TRY(libpfm::pmus());
  const auto info = std::ranges::find(known, name, &libpfm::PmuInfo::name);
  if (info == known.end()) {
    std::vector<std::string> names;
    for (const libpfm::PmuInfo& pmu : known) names.push_back(pmu.name);
    return mistake(fmt::format("libpfm4 has no PMU '{}'", name), did_you_mean(name, names));
  }
  if (name == "perf") return std::vector{name};
  if (!info->is_core) return uncore_error();
  const std::vector<std::string> own = libpfm_cores(machine);
  const bool any_cpu = machine.options().encode_only && machine.options().cpuid.empty();
  if (!any_cpu && std::ranges::find(own, name) == own.end()) {
    return unsupported(
        mistake(fmt::format("it belongs to another CPU than this {}", machine.cpu().text)));
  }
  return std::vector{name};
}

Result<std::optional<libpfm::Encoding>> encode_or_suggest(const std::string& pmu,
                                                          std::string_view text) {
  auto encoding = libpfm::encode(pmu, std::string(text));
  if (encoding) return encoding;
  std::vector<std::string> names;
  for (const libpfm::NamedEvent& event : libpfm::events_of(pmu)) {
    if (event.name.find(':') == std::string::npos) continue;
    const bool spelled_right = (lower_case(text) + ':').starts_with(lower_case(event.name) + ':');
    if (spelled_right) return encoding;
    names.push_back(event.name);
  }
  const std::string fix = did_you_mean(text, names);
  if (!fix.empty() && text.find('=') == std::string_view::npos) encoding.error().fix = fix;
  return encoding;
}

Result<Candidates> libpfm_candidates(const libpfm::Encoding& encoding, bool is_generic,
                                     bool names_its_pmu, const Machine& machine) {
  const GenericEvent event{.type = is_generic ? encoding.type : +PERF_TYPE_RAW,
                           .config = encoding.config};
  PmuList cores = machine.cores();
  const bool needs_no_pmu = event.type == PERF_TYPE_SOFTWARE ||
                            (machine.options().encode_only && (is_generic || names_its_pmu));
  if (cores.empty() && !needs_no_pmu) return no_pmu_error();
  // The library knows one kind of core per machine, and its codes mean something else on the rest.
  if (!is_generic && cores.size() > 1) {
    return mistake("libpfm4 cannot tell this machine's kinds of core apart",
                   "use the name that `bpfsamp list` shows");
  }
  Candidates candidates = look_up_generic(event, cores, machine);
  for (Candidate& candidate : candidates) {
    candidate.counter.attr.config1 = encoding.config1;
    candidate.modifiers = encoding.modifiers;
    candidate.period = encoding.period;
    candidate.frequency = encoding.frequency;
  }
  return candidates;
}

}  // namespace

Candidates look_up_generic(const GenericEvent& event, const PmuList& cores,
                           const Machine& machine) {
  const bool software = event.type == PERF_TYPE_SOFTWARE;
  Candidates candidates;
  if (software || cores.empty()) {
    candidates.push_back({.counter = {.pmu = software ? "software" : "cpu"}});
  } else {
    for (const Pmu* core : cores) candidates.push_back(candidate_on(*core));
  }
  for (Candidate& candidate : candidates) {
    perf_event_attr& attr = candidate.counter.attr;
    attr.type = event.type;
    attr.config = event.config;
    if (candidate.pmu == nullptr) continue;
    if (event.type == PERF_TYPE_RAW) {
      attr.type = candidate.pmu->type;
    } else if (machine.cpu().arch == Arch::kX86 && machine.cores().size() > 1) {
      // On arm64 the CPU that an event is opened on picks the PMU, on old kernels too.
      attr.config |= uint64_t{candidate.pmu->type} << PERF_PMU_TYPE_SHIFT;
    }
  }
  return candidates;
}

Result<Candidates> look_up_name(const std::string& name, const PmuList& pmus, Machine& machine) {
  Candidates candidates;
  for (const Pmu* pmu : pmus) {
    Candidate candidate = candidate_on(*pmu);
    const auto alias = pmu->aliases.find(name);
    const bool is_memory_alias = name == "mem-loads" || name == "mem-stores";
    if (pmu->is_core() && !is_memory_alias) {
      candidate.entry = TRY(machine.table(pmu->cpu))->find(name, pmu->name);
    }
    if (candidate.entry != nullptr) {
      candidate.wants_precision = candidate.entry->must_be_precise;
      TRY(apply_definition(candidate.entry->terms, candidate));
    } else if (alias != pmu->aliases.end()) {
      candidate.wants_precision = is_memory_alias;
      TRY(apply_definition(alias->second, candidate));
    } else if (auto ibs = look_up_ibs_memory(name, *pmu)) {
      candidate = std::move(*ibs);
    } else {
      continue;
    }
    candidates.push_back(std::move(candidate));
  }
  return candidates;
}

std::vector<std::string> libpfm_cores(const Machine& machine) {
  std::vector<std::string> names;
  const bool is_host = machine.options().cpuid.empty() && machine.cpu().arch == kHostArch;
  const std::string mapped = is_host ? "" : libpfm_pmu_of(machine.cpu()).value_or("");
  if (!is_host && mapped.empty()) return names;
  for (const libpfm::PmuInfo& pmu : libpfm::pmus().value_or(std::vector<libpfm::PmuInfo>{})) {
    if (is_host ? pmu.is_core && pmu.is_present : pmu.name == mapped) names.push_back(pmu.name);
  }
  return names;
}

Result<Candidates> look_up_libpfm(std::string_view text, Machine& machine) {
  const size_t separator = text.find("::");
  const bool names_its_pmu = separator != std::string_view::npos;
  std::vector<std::string> pmus;
  if (names_its_pmu) {
    pmus = TRY(named_libpfm_pmu(lower_case(text.substr(0, separator)), machine));
    text.remove_prefix(separator + 2);
  } else if (lower_case(text).starts_with("perf_count_")) {
    pmus = {"perf"};
  } else {
    pmus = libpfm_cores(machine);
  }
  const std::string letters = take_perf_modifiers(text);
  for (const std::string& pmu : pmus) {
    const std::optional<libpfm::Encoding> encoding = TRY(encode_or_suggest(pmu, text));
    if (!encoding) continue;
    Candidates found = TRY(libpfm_candidates(*encoding, pmu == "perf", names_its_pmu, machine));
    for (Candidate& candidate : found) candidate.modifiers += letters;
    return found;
  }
  return Candidates{};
}

}  // namespace bpfsamp::events
