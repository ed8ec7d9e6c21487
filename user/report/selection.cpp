#include "report/selection.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "base/text.h"
#include "profile/canonical.h"
#include "profile/labels.h"
#include "profile/reshape.h"
#include "report/row_expression.h"

namespace bpfsamp::report {
namespace {

using profile::EventProfile;
using profile::Profile;
using profile::Row;

Status require_stacks(const Profile& profile) {
  if (std::ranges::any_of(profile.events, &EventProfile::has_stack)) return {};
  return mistake("the result has no stacks",
                 "record it with -g, and keep stack among the keys of --by");
}

Status keep_events(Profile& profile, const std::vector<std::string>& lists) {
  std::vector<std::string> known;
  for (const EventProfile& event : profile.events) known.push_back(event.name);
  std::vector<std::string> wanted;
  for (const std::string& list : lists) {
    const auto is_known = [&known](std::string_view name) {
      return std::ranges::count(known, lower_case(trim(name)), lower_case) > 0;
    };
    // The name of a raw event has commas of its own.
    for (const std::string_view name :
         is_known(list) ? std::vector{trim(list)} : split(list, ',')) {
      if (!is_known(name))
        return mistake(fmt::format("the result has no event '{}'", name),
                       fmt::format("it has {}", fmt::join(known, ", ")));
      wanted.push_back(lower_case(name));
    }
  }
  std::erase_if(profile.events, [&](const EventProfile& event) {
    return std::ranges::count(wanted, lower_case(event.name)) == 0;
  });
  make_canonical(profile);
  return {};
}

Status reject_rows(Profile& profile, EventProfile& event, const std::string& filter,
                   std::vector<bool>& rejected) {
  const query::Source source{"--filter", filter};
  const std::vector<query::Expression> list = TRY(query::parse(source));
  if (list.size() != 1)
    return source.mistake_at(0, "expected one expression", "join conditions with && and ||");
  const size_t saved_keys = event.keys.size();
  const size_t column = TRY(evaluate(source, list[0], true, profile, event));
  for (size_t i = 0; i < event.rows.size(); ++i) {
    if (!holds(profile.strings[event.rows[i].key[column]])) rejected[i] = true;
    event.rows[i].key.resize(saved_keys);
  }
  event.keys.resize(saved_keys);
  return {};
}

Result<Profile> regroup(Profile profile, const std::vector<std::string>& lists) {
  std::vector<std::string> keys;
  for (EventProfile& event : profile.events) {
    keys.clear();
    for (const std::string& list : lists) {
      const query::Source source{"--by", list};
      std::vector<size_t> columns;
      // Another tool's label need not be an expression.
      if (const auto saved = std::ranges::find(event.keys, trim(list)); saved != event.keys.end()) {
        columns.push_back(saved - event.keys.begin());
      } else {
        for (const query::Expression& expression : TRY(query::parse(source)))
          columns.push_back(TRY(evaluate(source, expression, false, profile, event)));
      }
      for (const size_t column : columns) {
        if (std::ranges::count(keys, event.keys[column]) == 0) keys.push_back(event.keys[column]);
      }
    }
  }
  return keep_keys(std::move(profile), keys);
}

}  // namespace

Result<Profile> Selection::apply(Profile profile) const {
  const bool narrows = !filters.empty() || !focus.empty() || !ignore.empty();
  if (!events.empty()) TRY(keep_events(profile, events));
  if (!profile.metrics.empty() && (narrows || !by.empty())) {
    profile.metrics.clear();
    for (EventProfile& event : profile.events | std::views::take(1))
      event.notes.emplace_back("metrics are left out, since they hold only for all that was saved");
  }
  if (!focus.empty() || !ignore.empty()) TRY(require_stacks(profile));
  if (narrows) {
    const std::vector<bool> focused = frames_matching(profile, focus);
    const std::vector<bool> ignored = frames_matching(profile, ignore);
    std::vector<std::vector<bool>> rejected;
    for (EventProfile& event : profile.events) {
      rejected.emplace_back(event.rows.size());
      for (const std::string& filter : filters)
        TRY(reject_rows(profile, event, filter, rejected.back()));
    }
    const EventProfile* first = profile.events.data();
    profile = narrow_rows(std::move(profile), [&](const EventProfile& event, Row& row) {
      if (rejected[&event - first][&row - event.rows.data()] ||
          (!focus.empty() && !has_frame(row, focused)) ||
          (!ignore.empty() && has_frame(row, ignored)))
        row.samples = row.total = 0;
    });
  }
  if (by.empty()) return profile;
  return regroup(std::move(profile), by);
}

Status require_function(const Profile& profile, const std::string& glob) {
  TRY(require_stacks(profile));
  if (std::ranges::count(frames_matching(profile, {glob}), true) > 0) return {};
  const profile::Labels labels(profile);
  const std::string part = lower_case(trim(glob));
  std::string nearest;
  for (const std::string& label : labels.texts) {
    if (lower_case(label).find(part) != label.npos &&
        (nearest.empty() || label.size() < nearest.size()))
      nearest = label;
  }
  if (nearest.empty()) nearest = nearest_name(part, labels.texts);
  return mistake(fmt::format("no sampled function matches '{}'", glob),
                 nearest.empty() ? "a pattern covers the whole name, as '*parse*' does"
                                 : fmt::format("did you mean '{}'?", nearest));
}

}  // namespace bpfsamp::report
