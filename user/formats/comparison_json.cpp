#include "formats/comparison_json.h"

#include <fmt/format.h>

#include "formats/json.h"
#include "profile/builder.h"
#include "profile/labels.h"

namespace bpfsamp::formats {
namespace {

std::string change_members(const profile::Change& change) {
  return fmt::format(R"("before": {}, "after": {}, "noise": {}, "significant": {})", change.before,
                     change.after, change.noise, change.is_significant());
}

profile::Profile newer_side(const profile::Comparison& comparison) {
  profile::Profile newer = comparison.sides[1].description.description();
  newer.strings = comparison.both.strings;
  newer.frames = comparison.both.frames;
  for (size_t pair = 0; pair < comparison.pairs(); ++pair)
    newer.events.push_back(comparison.after(pair));
  const double units = comparison.sides[1].units;
  if (comparison.per == profile::Per::kRun) {
    newer.runs = units;
  } else {
    newer.duration_ns = static_cast<uint64_t>(units * 1e9) + newer.gaps_ns;
  }
  profile::Builder builder;
  builder.merge(newer);
  return std::move(builder).finish();
}

}  // namespace

void write_comparison_json(const profile::Comparison& comparison, Sink& sink) {
  const profile::Labels labels(comparison.both);
  std::vector<std::string> totals;
  std::vector<std::string> changes;
  for (size_t pair = 0; pair < comparison.pairs(); ++pair) {
    const profile::EventProfile& event = comparison.after(pair);
    const std::string start = "\n  {\"event\": " + json_string(event.name);
    const auto add = [&](std::string_view name, const profile::Change& change) {
      if (change.before == 0 && change.after == 0) return;
      changes.push_back(fmt::format(R"({}, "function": {}, {}}})", start, json_string(name),
                                    change_members(change)));
    };
    totals.push_back(
        fmt::format("{}, {}}}", start, change_members(comparison.changes[pair].total)));
    for (const profile::FunctionChange& function : comparison.changes[pair].functions)
      add(labels.texts[function.label], function.self);
    if (event.has_stack()) continue;
    for (const profile::KeyChange& row : comparison.changes[pair].keys) {
      std::vector<std::string_view> values;
      for (const profile::StringId id : row.key) values.emplace_back(comparison.both.strings[id]);
      add(fmt::to_string(fmt::join(values, ";")), row.total);
    }
  }
  write_json_with(newer_side(comparison),
                  fmt::format("\n \"per\": \"{}\",\n \"totals\": [{}],\n \"changes\": [{}],",
                              comparison.per == profile::Per::kRun ? "run" : "second",
                              fmt::join(totals, ","), fmt::join(changes, ",")),
                  sink);
}

}  // namespace bpfsamp::formats
