#include "formats/comparison_json.h"

#include <fmt/format.h>

#include "formats/json.h"
#include "profile/builder.h"
#include "profile/comparison_views.h"

namespace bpfsamp::formats {
namespace {

std::string change_members(const profile::Change& change) {
  return fmt::format(R"("before": {}, "after": {}, "noise": {}, "significant": {})", change.before,
                     change.after, change.noise, change.is_significant());
}

}  // namespace

void write_comparison_json(const profile::Comparison& comparison, size_t most, bool in_shares,
                           std::string_view members, Sink& sink) {
  std::vector<std::string> totals;
  std::vector<std::string> changes;
  for (size_t pair = 0; pair < comparison.pairs(); ++pair) {
    const std::string start = "\n  {\"event\": " + json_string(comparison.after(pair).name);
    const profile::Change& total = comparison.changes[pair].total;
    totals.push_back(fmt::format("{}, {}}}", start, change_members(total)));
    for (const auto& [name, change] : named_changes(comparison, pair, most)) {
      const profile::Change share = change.share_of(total);
      changes.push_back(fmt::format(
          R"({}, "function": {}, {}{}}})", start, json_string(name), change_members(change),
          in_shares
              ? fmt::format(R"(, "share_before": {}, "share_after": {})", share.before, share.after)
              : ""));
    }
  }
  const std::string all =
      fmt::format("\n \"per\": \"{}\",\n \"totals\": [{}],\n \"changes\": [{}],{}",
                  comparison.per == profile::Per::kRun ? "run" : "second", fmt::join(totals, ","),
                  fmt::join(changes, ","), members);
  profile::Builder newer;
  newer.merge(side_of(comparison, 1));
  write_json_with(std::move(newer).finish(), all, sink);
}

}  // namespace bpfsamp::formats
