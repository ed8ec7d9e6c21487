#include "profile/comparison.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "profile/builder.h"
#include "profile/reshape.h"

namespace bpfsamp::profile {
namespace {

using Names = std::vector<std::string>;

Names event_names(const Profile& profile) {
  Names names;
  for (const EventProfile& event : profile.events) names.push_back(event.name);
  return names;
}

Names key_names(const Profile& profile) {
  return profile.events.empty() ? Names() : profile.events.front().keys;
}

// The names in both lists. The others are noted.
Result<Names> common_names(std::string_view kind, Names base, const Names& newer, Names& notes) {
  const std::string both = fmt::format("the base has '{}' and the other has '{}'",
                                       fmt::join(base, ","), fmt::join(newer, ","));
  Names common;
  for (const std::string& name : newer) {
    if (const auto match = std::ranges::find(base, name); match != base.end()) {
      common.push_back(name);
      base.erase(match);
    } else {
      notes.push_back(fmt::format("The {} {} is not in the base and is left out", kind, name));
    }
  }
  for (const std::string& name : base) {
    notes.push_back(fmt::format("The {} {} is only in the base and is left out", kind, name));
  }
  if (!common.empty()) return common;
  return mistake(fmt::format("the two results have no {} in common: {}", kind, both),
                 "record both with the same -e and --by");
}

// Leaves the events of those names, in that order, under names that Builder will not join.
void select_events(Profile& profile, const Names& names, std::string_view side) {
  std::vector<EventProfile> all = std::exchange(profile.events, {});
  for (const std::string& name : names) {
    const auto event = std::ranges::find(all, name, &EventProfile::name);
    profile.events.push_back(std::move(*event));
    profile.events.back().name = fmt::format("{} {}", side, profile.events.size());
    all.erase(event);
  }
}

}  // namespace

Result<Comparison> compare(Profile base, Profile newer) {
  Comparison result{.base_description = {base.start_unix_ns, base.duration_ns, base.scope}};
  const Names events =
      TRY(common_names("event", event_names(base), event_names(newer), result.notes));
  select_events(base, events, "base");
  select_events(newer, events, "newer");
  const Names keys = TRY(common_names("key", key_names(base), key_names(newer), result.notes));

  Builder builder;
  for (Profile* side : {&base, &newer}) {
    const auto has_keys = [&](const EventProfile& event) { return event.keys == keys; };
    if (!std::ranges::all_of(side->events, has_keys)) *side = keep_keys(std::move(*side), keys);
    builder.merge(*side);
    side->events.clear();
  }
  result.both = std::move(builder).finish();
  result.both.start_unix_ns = newer.start_unix_ns;
  result.both.duration_ns = newer.duration_ns;
  result.both.scope = newer.scope;
  std::vector<EventProfile> sides = std::exchange(result.both.events, {});
  for (size_t pair = 0; pair < events.size(); ++pair) {
    for (const size_t index : {pair, events.size() + pair}) {
      result.both.events.emplace_back(std::move(sides[index])).name = events[pair];
    }
  }
  return result;
}

}  // namespace bpfsamp::profile
