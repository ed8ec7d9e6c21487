#include "events/catalog.h"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/core.h>

#include "base/perf_open.h"
#include "base/text.h"
#include "events/libpfm.h"
#include "events/resolver.h"
#include "events/usdt.h"

namespace bpfsamp::events {
namespace {

bool matches_word(const Listed& event, const std::string& word) {
  if (word.find_first_of("*?[") != std::string::npos) {
    return glob_matches(word, lower_case(event.name));
  }
  return word == event.source || word == event.pmu ||
         lower_case(event.name + '\n' + event.description).find(word) != std::string::npos;
}

bool matches_search(const Listed& event, const Search& search) {
  if (event.deprecated && !search.with_deprecated && search.words != std::vector{event.name}) {
    return false;
  }
  return search.matches(event);
}

std::string alias_description(const std::string& name) {
  if (name == "mem-loads") return "Loads, with address, latency and the cache level that answered";
  return name == "mem-stores" ? "Stores, with their address" : "";
}

// Drivers implement only some of the generic events, and only the kernel knows which.
bool kernel_lacks(const Counter& counter) {
  perf_event_attr attr{
      .type = counter.attr.type, .config = counter.attr.config, .sample_period = 1 << 20};
  attr.disabled = attr.exclude_kernel = 1;
  const PerfTarget self{.pid = 0, .cpu = counter.cpus.empty() ? -1 : counter.cpus.front()};
  return !perf_open(attr, self).valid() && errno != EACCES && errno != EPERM;
}

// The events of `machine`, in the order in which they are shown.
class Catalog {
 public:
  Catalog(Machine& machine, const Search& search)
      : machine_(machine), resolver_(machine), search_(search) {}

  void add_generic(bool software) {
    for (const GenericEvent& event : generic_events()) {
      if ((event.type == PERF_TYPE_SOFTWARE) != software) continue;
      const char* hardware = event.type == PERF_TYPE_HARDWARE ? "hardware" : "cache";
      if (software) add({event.name, "software", "software", event.description});
      for (const Pmu* core : software ? PmuList{} : machine_.cores()) {
        add({event.name, core->name, hardware, event.description});
      }
    }
  }

  void add_hook_events() {
    for (const HookEvent& event : hook_events())
      add({std::string(event.name), "software", "software", std::string(event.description)});
  }

  Status add_aliases() {
    for (const Pmu& pmu : machine_.pmus()) {
      std::vector<std::string> names;
      for (const auto& alias : pmu.aliases) names.push_back(alias.first);
      if (pmu.name == "ibs_op") names = {"mem-loads", "mem-stores"};
      if (pmu.name.starts_with("ibs_")) {
        const std::string spec = pmu.name + "//";
        add({spec, pmu.name, "sysfs", "AMD instruction-based sampling (IBS)"});
      }
      const EventTable* table = pmu.is_core() ? TRY(machine_.table(pmu.cpu)) : nullptr;
      for (const std::string& name : names) {
        if (find_generic_event(name) || (table && table->find(name, pmu.name))) continue;
        add({name, pmu.name, "sysfs", alias_description(name)});
      }
    }
    return {};
  }

  Status add_vendor_events() {
    const PmuList cores = machine_.cores();
    std::vector<libpfm::NamedEvent> library_events;
    if (cores.size() == 1) {
      for (const std::string& pmu : libpfm_cores(machine_)) {
        std::ranges::move(libpfm::events_of(pmu), std::back_inserter(library_events));
      }
    }
    if (wants_descriptions()) index_descriptions(library_events);
    std::set<std::string> names;
    for (const Pmu* core : cores) {
      for (const TableEvent& event : TRY(machine_.table(core->cpu))->events) {
        if (!event.is_on(core->name)) continue;
        const std::string& name = *names.emplace(event.name).first;
        add({name, core->name, "table", describe(event, *core), event.deprecated});
      }
    }
    for (const libpfm::NamedEvent& event : library_events) {
      // An event without a default unit mask cannot be named alone.
      if (names.insert(dotted(event.name)).second && library_encoding(event.name)) {
        add({event.name, cores[0]->name, "libpfm4", event.description});
      }
    }
    return {};
  }

  void add_tracepoints() {
    const Result<Tracefs> tracefs = Tracefs::open(machine_.sysfs());
    if (!tracefs) return;
    for (const std::string& name : tracefs->find("*", "*")) {
      const Listed event{
          .name = name, .pmu = "tracepoint", .source = "tracepoint", .can_sample = true};
      if (!matches_search(event, search_)) continue;
      events_.push_back(event);
      if (!search_.names_only) events_.back().fields = tracefs->fields(name);
    }
  }

  std::vector<Listed> take() { return std::move(events_); }

 private:
  using Code = std::pair<uint64_t, uint64_t>;

  [[nodiscard]] bool wants_descriptions() const {
    return !search_.names_only || !search_.words.empty();
  }

  static std::string dotted(std::string name) {
    std::ranges::replace(name, ':', '.');
    return lower_case(name);
  }

  std::optional<Code> library_encoding(const std::string& name) {
    if (!library_pmus_) library_pmus_ = libpfm_cores(machine_);
    for (const std::string& pmu : *library_pmus_) {
      if (const auto encoding = libpfm::encode(pmu, name); encoding && *encoding) {
        return Code{(*encoding)->config, (*encoding)->config1};
      }
    }
    return std::nullopt;
  }

  void index_descriptions(const std::vector<libpfm::NamedEvent>& events) {
    for (const libpfm::NamedEvent& event : events) {
      by_name_.try_emplace(dotted(event.name), event.description);
      if (const auto code = library_encoding(event.name)) {
        by_code_.try_emplace(*code, event.description);
      }
    }
  }

  // The embedded tables have no descriptions. libpfm4 has, though on AMD under other names.
  std::string describe(const TableEvent& event, const Pmu& core) {
    const std::string name(event.name);
    if (!event.description.empty() || by_name_.empty()) return std::string(event.description);
    if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
    const std::optional<Counter> counter = counter_of(name, core.name);
    if (!counter) return "";
    const auto found = by_code_.find({counter->attr.config, counter->attr.config1});
    return found == by_code_.end() ? "" : found->second;
  }

  std::optional<Counter> counter_of(const std::string& spec, const std::string& pmu) {
    Result<std::vector<Spec>> parsed = parse_specs(spec);
    if (!parsed) return std::nullopt;
    parsed->front().modifiers = "P";
    const Result<std::vector<Event>> events = resolver_.resolve(parsed->front());
    if (!events) return std::nullopt;
    const std::vector<Counter>& counters = events->front().counters;
    const auto counter = std::ranges::find(counters, pmu, &Counter::pmu);
    return counter == counters.end() ? std::nullopt : std::optional(*counter);
  }

  void add(Listed event) {
    if (!matches_search(event, search_)) return;
    if (const auto counter =
            search_.names_only ? std::nullopt : counter_of(event.name, event.pmu)) {
      const bool ask_kernel = machine_.options().cpuid.empty() && machine_.sysfs() == "/sys" &&
                              (event.source == "hardware" || event.source == "cache");
      event.can_sample = !ask_kernel || !kernel_lacks(*counter);
      event.supplies = counter->supplies;
    }
    events_.push_back(std::move(event));
  }

  Machine& machine_;
  Resolver resolver_;
  const Search& search_;
  std::optional<std::vector<std::string>> library_pmus_;
  std::map<std::string, std::string> by_name_;
  std::map<Code, std::string> by_code_;
  std::vector<Listed> events_;
};

// What the CPU could count if the hypervisor passed its PMU on.
Result<std::vector<Listed>> hidden_events(const Machine& machine, const Search& search) {
  Result<Machine> bare =
      Machine::open({.cpuid = machine.cpu().text, .event_tables = machine.options().event_tables});
  if (!bare) return std::vector<Listed>{};
  TRY(bare->load());
  Catalog catalog(*bare, search);
  catalog.add_generic(/*software=*/false);
  TRY(catalog.add_vendor_events());
  std::vector<Listed> events = catalog.take();
  for (Listed& event : events) event.can_sample = false;
  return events;
}

// `text` is PATH, or PATH:GLOB.
Result<std::vector<Listed>> list_static_probes(std::string_view text) {
  const std::string path(text.substr(0, text.find(':')));
  const std::string glob = fmt::format("{}*", text.substr(std::min(path.size() + 1, text.size())));
  if (path.empty()) return mistake("static probes belong to a file", "write usdt:PATH");
  std::vector<Listed> events;
  for (const auto& [name, target] : TRY(read_static_probes(path))) {
    if (!glob_matches(glob, name)) continue;
    events.push_back({.name = fmt::format("usdt:{}:{}", path, name),
                      .pmu = "uprobe",
                      .source = "usdt",
                      .can_sample = true,
                      .fields = target.fields()});
  }
  return events;
}

}  // namespace

bool Search::matches(const Listed& event) const {
  return std::ranges::all_of(
      words, [&](const std::string& word) { return matches_word(event, lower_case(trim(word))); });
}

Result<std::vector<Listed>> list_events(const Search& typed, const MachineOptions& options) {
  if (typed.words.size() == 1 && split_prefix(typed.words[0]).prefix == "usdt")
    return list_static_probes(split_prefix(typed.words[0]).rest);
  Search search = typed;
  for (std::string& word : search.words) word = lower_case(trim(word));
  Machine machine = TRY(Machine::open(options));
  TRY(machine.load());
  Catalog catalog(machine, search);
  catalog.add_generic(/*software=*/true);
  catalog.add_hook_events();
  catalog.add_generic(/*software=*/false);
  TRY(catalog.add_aliases());
  TRY(catalog.add_vendor_events());
  if (options.cpuid.empty() || !options.sysfs.empty()) catalog.add_tracepoints();
  std::vector<Listed> events = catalog.take();
  if (machine.cores().empty()) {
    std::ranges::move(TRY(hidden_events(machine, search)), std::back_inserter(events));
  }
  return events;
}

bool has_core_pmu(const MachineOptions& options) {
  Result<Machine> machine = Machine::open(options);
  return machine && machine->load() && !machine->cores().empty();
}

}  // namespace bpfsamp::events
