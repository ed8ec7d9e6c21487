#include "events/resolve.h"

#include <algorithm>

#include <fmt/core.h>

#include "events/resolver.h"
#include "events/unknown_event.h"

namespace bpfsamp::events {
namespace {

Result<std::vector<Event>> resolve_spec(Resolver& resolver, const Spec& spec) {
  return resolver.resolve(spec).map_error([&](Error error) {
    error.cause = error.cause == kUnknownEvent
                      ? fmt::format("unknown event '{:.200}'", spec.text)
                      : fmt::format("event '{:.200}': {}", spec.text, error.cause);
    return error;
  });
}

bool leads(const Event& leader, const Event& member) {
  if (leader.group < 0 || leader.group != member.group || leader.counters.size() != 1) return false;
  const perf_event_attr& attr = leader.counters[0].attr;
  return std::ranges::any_of(member.counters, [&](const Counter& counter) {
    return counter.leader && counter.leader->type == attr.type &&
           counter.leader->config == attr.config;
  });
}

void add_event(Event event, std::vector<Event>& events) {
  // perf makes people write {mem-loads-aux,mem-loads}; here the second brings the first along.
  if (!events.empty() && leads(events.back(), event)) events.pop_back();
  if (!events.empty() && event.group >= 0 && events.back().group == event.group) {
    // The kernel takes these from the group's first event, and refuses them on the others.
    for (Counter& counter : event.counters) counter.attr.pinned = counter.attr.exclusive = 0;
  }
  events.push_back(std::move(event));
}

}  // namespace

Result<std::vector<Event>> resolve(const std::vector<std::string>& specs,
                                   const MachineOptions& options) {
  Machine machine = TRY(Machine::open(options));
  Resolver resolver(machine);
  std::vector<Event> events;
  int groups = 0;
  for (const std::string& argument : specs) {
    const int first_group = groups;
    for (Spec& spec : TRY(parse_specs(argument))) {
      if (spec.group >= 0) spec.group += first_group;
      groups = std::max(groups, spec.group + 1);
      for (Event& event : TRY(resolve_spec(resolver, spec))) add_event(std::move(event), events);
    }
  }
  return events;
}

std::string event_supplying(bool Supplies::* what, const MachineOptions& options) {
  for (const char* name : {"mem-loads", "cycles:P", "page-faults"}) {
    const Result<std::vector<Event>> events = resolve({name}, options);
    if (events && events->front().counters.front().supplies.*what) return name;
  }
  return "";
}

}  // namespace bpfsamp::events
