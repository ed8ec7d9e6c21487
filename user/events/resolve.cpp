#include "events/resolve.h"

#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"
#include "events/breakpoint.h"
#include "events/generic_events.h"
#include "events/modifiers.h"
#include "events/pmu.h"
#include "events/spec.h"

namespace bpfsamp::events {
namespace {

Result<Counter> find_counter(const Spec& spec, const std::string& devices, std::string& modifiers) {
  const auto [name, rest] = split_prefix(spec.head);
  if (name == "mem") return breakpoint_counter(rest, modifiers);
  modifiers += rest;
  Counter counter;
  if (const auto generic = find_generic_event(name)) {
    const bool software = generic->type == PERF_TYPE_SOFTWARE;
    counter.pmu = software ? "software" : "cpu";
    counter.attr.type = generic->type;
    counter.attr.config = generic->config;
    counter.supplies.address = software && generic->name.ends_with("-faults");
    return counter;
  }
  if (const auto pmu = read_pmu(devices, name)) {
    counter.pmu = pmu->name;
    counter.cpus = pmu->cpus;
    counter.attr.type = pmu->type;
    TRY(encode_terms(*pmu, spec.terms, counter.attr));
    return counter;
  }
  std::vector<std::string> names;
  for (const GenericEvent& event : generic_events()) names.push_back(event.name);
  const std::string nearest = nearest_name(name, names);
  return mistake(fmt::format("unknown event '{}'", spec.text),
                 nearest.empty() ? "" : fmt::format("did you mean '{}'?", nearest));
}

}  // namespace

Result<std::vector<Event>> resolve(const std::vector<std::string>& specs,
                                   const MachineOptions& machine) {
  const std::string devices =
      (machine.sysfs.empty() ? "/sys" : machine.sysfs) + "/bus/event_source/devices";
  std::vector<Event> events;
  for (const std::string& argument : specs) {
    const std::vector<Spec> parsed = TRY(parse_specs(argument));
    for (const Spec& spec : parsed) {
      std::string modifiers = spec.modifiers + spec.group_modifiers;
      Counter counter = TRY(find_counter(spec, devices, modifiers));
      TRY(apply_modifiers(modifiers, counter));
      events.push_back({.name = spec.text, .counters = {counter}, .spec = spec.text});
    }
  }
  return events;
}

}  // namespace bpfsamp::events
