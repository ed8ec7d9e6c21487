#include "profile/reshape.h"

#include <algorithm>
#include <utility>

#include "profile/builder.h"
#include "profile/canonical.h"

namespace bpfsamp::profile {
namespace {

size_t column_of(const EventProfile& event, std::string_view key) {
  return std::ranges::find(event.keys, key) - event.keys.begin();
}

// Reasons are known per event, not per row, so a part of the rows only has a number.
Reasons count_cut_stacks(const Profile& profile, const EventProfile& event) {
  Reasons cut;
  for (const Row& row : event.rows) {
    if (!row.stack.empty() &&
        profile.strings[profile.frames[row.stack[0]].function] == kTruncated) {
      cut["any_reason"] += row.samples;
    }
  }
  return cut;
}

}  // namespace

std::string_view KeyValues::operator[](std::string_view key) const {
  const size_t column = column_of(event, key);
  return column < row.key.size() ? profile.strings[row.key[column]] : kNone;
}

std::vector<std::string> plain_key_of(const Profile& profile, const EventProfile& event,
                                      const Row& row) {
  std::vector<std::string> texts;
  for (const size_t column : event.plain_keys()) texts.push_back(profile.strings[row.key[column]]);
  return texts;
}

Profile keep_keys(Profile profile, const std::vector<std::string>& keys) {
  const StringId none = profile.strings.size();
  profile.strings.emplace_back(kNone);
  const bool keeps_stack = std::ranges::count(keys, kStackKey) > 0;
  for (EventProfile& event : profile.events) {
    for (Row& row : event.rows) {
      const std::vector<StringId> old = std::exchange(row.key, {});
      for (const std::string& key : keys) {
        const size_t column = column_of(event, key);
        const StringId value = column < old.size() ? old[column] : none;
        row.key.push_back(key == kStackKey ? 0 : value);
      }
      if (!keeps_stack) row.stack.clear();
    }
    event.keys = keys;
  }
  Builder builder;
  builder.merge(profile);
  return std::move(builder).finish();
}

Profile keep_rows(Profile profile, const std::function<bool(const KeyValues&)>& wanted) {
  for (EventProfile& event : profile.events) {
    const size_t dropped = std::erase_if(event.rows, [&](const Row& row) {
      if (wanted({profile, event, row})) return false;
      event.samples.counted -= row.samples;
      event.samples.filtered += row.samples;
      return true;
    });
    if (dropped > 0) event.samples.truncated = count_cut_stacks(profile, event);
  }
  make_canonical(profile);
  return profile;
}

Profile keep_event(Profile profile, std::string_view name) {
  std::erase_if(profile.events, [&](const EventProfile& event) { return event.name != name; });
  make_canonical(profile);
  return profile;
}

}  // namespace bpfsamp::profile
