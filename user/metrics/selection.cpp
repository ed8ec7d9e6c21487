#include "metrics/selection.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "base/text.h"
#include "events/unknown_event.h"

namespace bpfsamp::metrics {
namespace {

Result<events::Machine> open_machine(events::MachineOptions options, bool is_sampled) {
  options.only_counts = !is_sampled;
  return events::Machine::open(options);
}

// One for each name.
std::vector<const Definition*> distinct(std::span<const Definition> definitions,
                                        const auto& is_wanted) {
  std::vector<const Definition*> found;
  std::set<std::string> names;
  for (const Definition& each : definitions) {
    if (is_wanted(each) && names.insert(each.name()).second) found.push_back(&each);
  }
  return found;
}

Unexpected unknown_metric(const std::string& name, std::span<const Definition> definitions) {
  std::vector<std::string> names;
  for (const Definition& each : definitions) {
    if (each.is_shown()) names.emplace_back(each.metric.name);
    for (const std::string_view group : split(each.metric.groups, ';')) names.emplace_back(group);
  }
  const std::string nearest = events::did_you_mean(name, names);
  const bool is_in_a_table =
      name.starts_with("tma_") ||
      std::ranges::any_of(events::tables_naming(name),
                          [](const auto& table) { return table.second == "metric"; });
  if (!is_in_a_table) {
    return mistake(fmt::format("unknown metric '{:.200}'", name),
                   nearest.empty()
                       ? "`bpfsamp list metric` shows them; --event-tables DIR adds perf's"
                       : nearest);
  }
  const bool has_formulas = !definitions.front().is_built_in;
  return unsupported(
      mistake(fmt::format("'{:.200}' is one of perf's metrics, and {}", name,
                          has_formulas ? "not of this CPU"
                                       : "this bpfsamp has no formula of it for this CPU"),
              has_formulas ? "`bpfsamp list metric` shows those of this one"
                           : "give a kernel tree with --event-tables DIR"));
}

Selection::Metric describe(const Binder::Bound& bound) {
  const std::string scale(bound.definition->metric.scale);
  char* unit = nullptr;
  const double factor = std::strtod(scale.c_str(), &unit);
  return {bound.definition->name(), std::string(trim(unit)), unit == scale.c_str() ? 1 : factor,
          bound.node};
}

Status add_metrics(const std::string& name, std::span<const Definition> definitions, Binder& binder,
                   Selection& selection) {
  auto wanted = distinct(definitions, [&](const Definition& each) {
    return each.is_shown() && (each.metric.name == name || each.name() == name);
  });
  for (const bool is_built_in : {false, true}) {
    if (!wanted.empty()) break;
    wanted = distinct(definitions, [&](const Definition& each) {
      return each.is_built_in == is_built_in && each.is_in_group(name);
    });
  }
  if (wanted.empty()) return unknown_metric(name, definitions);
  std::vector<Error> errors;
  for (const Definition* definition : wanted) {
    Result<Binder::Bound> bound = binder.bind_any(*definition);
    if (!bound) {
      bound.error().cause = fmt::format("metric '{}': {}", definition->name(), bound.error().cause);
      errors.push_back(std::move(bound.error()));
    } else if (std::ranges::count(selection.metrics, definition->name(),
                                  &Selection::Metric::name) == 0) {
      selection.metrics.push_back(describe(*bound));
    }
  }
  if (errors.size() == wanted.size()) return Unexpected(errors.front());
  for (const Error& error : errors) selection.notes.push_back("left out the " + error.cause);
  return {};
}

}  // namespace

Result<Selection> Selection::of(const std::vector<std::string>& typed,
                                const events::MachineOptions& options, bool has_whole_cores) {
  Selection selection;
  if (typed.empty()) return selection;
  events::Machine machine = TRY(events::Machine::open(options));
  const std::vector<Definition> definitions = TRY(definitions_for(machine));
  Binder binder(machine, definitions, has_whole_cores);
  for (const std::string& list : typed) {
    for (const std::string_view name : split(list, ','))
      TRY(add_metrics(lower_case(name), definitions, binder, selection));
  }
  if (selection.metrics.empty()) return mistake("-M names no metric", "give one, as in -M ipc");
  selection.formulas = std::move(binder.formulas);
  selection.inputs = std::move(binder.inputs);
  return selection;
}

Result<std::vector<std::string>> Selection::with_events(std::vector<std::string> events) const {
  if (metrics.empty()) return events;
  std::set<std::string> known{std::string(kDuration)};
  for (const std::string& list : events) {
    for (const events::Spec& spec : TRY(events::parse_specs(list))) {
      const auto name = std::ranges::find(spec.terms, "name", &events::PmuTerm::name);
      known.insert(lower_case(name != spec.terms.end() ? name->value.value_or("") : spec.text));
    }
  }
  std::vector<std::string> added;
  for (const Metric& metric : metrics) {
    for (const size_t input : formulas.inputs_of(metric.node)) {
      if (known.insert(lower_case(inputs[input])).second) added.push_back(inputs[input]);
    }
  }
  // Rows are ordered by the first event, which should stand for time.
  std::ranges::stable_partition(added, [](const std::string& event) {
    return event.ends_with("cycles") || event.find("ls_not_halted_cyc") != std::string::npos ||
           event.find("clk_unhalted") != std::string::npos || event.ends_with("slots_p");
  });
  events.insert(events.end(), added.begin(), added.end());
  return events;
}

Result<std::vector<Listed>> list_metrics(const events::MachineOptions& options,
                                         const std::function<bool(const Listed&)>& is_wanted) {
  events::Machine machine = TRY(open_machine(options, false));
  events::Machine sampled = TRY(open_machine(options, true));
  const std::vector<Definition> definitions = TRY(definitions_for(machine));
  TRY(sampled.load());
  Binder for_counts(machine, definitions, false);
  Binder for_samples(sampled, definitions, false);
  std::vector<Listed> all;
  for (const Definition* each : distinct(definitions, std::mem_fn(&Definition::is_shown))) {
    Listed metric{each->name(), std::string(each->metric.description),
                  std::string(each->metric.groups)};
    if (!is_wanted(metric)) continue;
    const Result<Binder::Bound> bound = for_counts.bind_any(*each);
    if (!bound) metric.obstacle = bound.error().cause;
    metric.can_sample = bound && for_samples.bind_any(*each);
    all.push_back(std::move(metric));
  }
  return all;
}

}  // namespace bpfsamp::metrics
