#include "profile/reshape.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>
#include <utility>

#include "profile/builder.h"
#include "profile/canonical.h"
#include "profile/labels.h"
#include "profile/time_axis.h"

namespace bpfsamp::profile {
namespace {

size_t column_of(const EventProfile& event, std::string_view key) {
  return std::ranges::find(event.keys, key) - event.keys.begin();
}

void drop_samples(Profile& profile, const std::function<void(const EventProfile&, Row&)>& narrow) {
  for (EventProfile& event : profile.events) {
    uint64_t dropped = 0;
    for (Row& row : event.rows) {
      dropped += row.samples;
      narrow(event, row);
      dropped -= row.samples;
    }
    std::erase_if(event.rows, [](const Row& row) { return row.samples == 0 && row.total == 0; });
    event.samples.counted -= dropped;
    event.samples.filtered += dropped;
    if (dropped > 0) event.samples.truncated = count_cut_stacks(profile, event);
  }
  make_canonical(profile);
}

// To the samples that the row's slices still have. False if the sum is then an estimate.
bool narrow_histogram(Row& row) {
  const Histogram whole = std::exchange(row.hist, {});
  bool is_exact = true;
  for (const Slice& slice : row.slices) {
    const auto bucket =
        std::ranges::lower_bound(whole.buckets, slice.bucket, {}, &Histogram::Bucket::id);
    if (bucket == whole.buckets.end() || bucket->id != slice.bucket) continue;
    is_exact &= bucket->min == bucket->max;
    row.hist.add({bucket->id, slice.samples, bucket->min, bucket->max},
                 std::midpoint(bucket->min, bucket->max) * slice.samples);
  }
  return is_exact;
}

// A wait that goes on past the range is one sample at its end, and has no value yet.
std::vector<Slice> slices_within(const Profile& profile, const EventProfile& event, const Row& row,
                                 uint64_t from_ns, uint64_t to_ns) {
  std::vector<Slice> kept;
  for (Slice slice : row.slices) {
    const SliceSpan span(profile, event, row, slice);
    if (slice.start_ns < from_ns || span.from_ns() >= to_ns) continue;
    if (slice.start_ns >= to_ns) slice = {.start_ns = to_ns - 1, .samples = 1};
    slice.total = span.total_before(to_ns) - span.total_before(from_ns);
    kept.push_back(slice);
  }
  if (SliceSpan::can_be_long(event) && !kept.empty()) join_slices(kept, profile.slice_ns);
  return kept;
}

}  // namespace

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

OtherRows::OtherRows(Profile& profile)
    : name_(profile.strings.size()), frame_(profile.frames.size()) {
  profile.strings.emplace_back(kOther);
  profile.frames.push_back({.function = name_});
}

void OtherRows::take(const EventProfile& event, Row& row) const {
  for (const size_t column : event.plain_keys()) row.key[column] = name_;
  row.stack.assign(event.has_stack() ? 1 : 0, frame_);
  row.pid = row.tid = 0;
}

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

void choose_keys(Profile& profile, EventProfile& event, const std::vector<std::string>& keys) {
  const StringId none = profile.strings.size();
  profile.strings.emplace_back(kNone);
  const bool keeps_stack = std::ranges::count(keys, kStackKey) > 0;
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

Profile keep_keys(Profile profile, const std::vector<std::string>& keys) {
  for (EventProfile& event : profile.events) choose_keys(profile, event, keys);
  Builder builder;
  builder.merge(profile);
  return std::move(builder).finish();
}

Profile keep_rows(Profile profile, const std::function<bool(const KeyValues&)>& wanted) {
  // The strings stay where they are until all rows are judged.
  drop_samples(profile, [&](const EventProfile& event, Row& row) {
    if (!wanted({profile, event, row})) row.samples = row.total = 0;
  });
  return profile;
}

Profile narrow_rows(Profile profile, const std::function<void(const EventProfile&, Row&)>& narrow) {
  drop_samples(profile, narrow);
  return profile;
}

Profile keep_time(Profile profile, uint64_t from_ns, uint64_t to_ns) {
  std::set<std::string> estimated;
  drop_samples(profile, [&](const EventProfile& event, Row& row) {
    std::vector<Slice> kept = slices_within(profile, event, row, from_ns, to_ns);
    if (kept == row.slices) return;
    row.slices = std::move(kept);
    row.samples = row.total = 0;
    for (const Slice& slice : row.slices) {
      row.samples += slice.samples;
      row.total += slice.total;
    }
    if (row.samples > 0 && !narrow_histogram(row)) estimated.insert(event.name);
  });
  for (EventProfile& event : profile.events) {
    if (estimated.contains(event.name))
      event.notes.emplace_back(
          "in a part of the time, a histogram's sum and extremes are within 13%");
  }
  const uint64_t end_ns = std::min(to_ns, profile.start_unix_ns + profile.duration_ns);
  const uint64_t start_ns = std::min(std::max(from_ns, profile.start_unix_ns), end_ns);
  if (end_ns - start_ns < profile.duration_ns) profile.runs = 0;
  profile.start_unix_ns = start_ns;
  profile.duration_ns = end_ns - start_ns;
  return profile;
}

Profile keep_heaviest(Profile profile, size_t count) {
  const Labels labels(profile);
  const OtherRows other(profile);
  for (EventProfile& event : profile.events) {
    const std::vector<RowGroup> groups = group_by_labels(event, labels);
    for (const RowGroup& group : groups | std::views::drop(count)) {
      for (const Row* light : group.rows) other.take(event, event.rows[light - event.rows.data()]);
    }
  }
  Builder builder;
  builder.merge(profile);
  return std::move(builder).finish();
}

Profile keep_event(Profile profile, std::string_view name) {
  std::erase_if(profile.events, [&](const EventProfile& event) { return event.name != name; });
  make_canonical(profile);
  return profile;
}

}  // namespace bpfsamp::profile
