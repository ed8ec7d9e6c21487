#include "profile/builder.h"

#include <algorithm>

#include <absl/hash/hash.h>

#include "base/text.h"
#include "profile/canonical.h"
#include "profile/hash_index.h"

namespace bpfsamp::profile {
namespace {

constexpr uint32_t kUnmapped = UINT32_MAX;

void add_weight(Row& sum, const Row& row) {
  sum.samples += row.samples;
  sum.total += row.total;
  sum.hist.merge(row.hist);
}

void join_spans(Profile& sum, const Profile& more) {
  if (sum.scope.empty()) sum.scope = more.scope;
  if (sum.start_unix_ns == 0 || more.start_unix_ns == 0) {
    sum.start_unix_ns = std::max(sum.start_unix_ns, more.start_unix_ns);
    sum.duration_ns += more.duration_ns;
    return;
  }
  const uint64_t end =
      std::max(sum.start_unix_ns + sum.duration_ns, more.start_unix_ns + more.duration_ns);
  sum.start_unix_ns = std::min(sum.start_unix_ns, more.start_unix_ns);
  sum.duration_ns = end - sum.start_unix_ns;
}

void join_descriptions(EventProfile& sum, const EventProfile& more) {
  sum.samples.add(more.samples);
  if (sum.vector_source.empty()) sum.vector_source = more.vector_source;
  for (const std::string& note : more.notes) {
    if (std::ranges::count(sum.notes, note) == 0) sum.notes.push_back(note);
  }
}

}  // namespace

struct Builder::State {
  size_t max_keys;
  Profile profile;
  HashIndex strings;
  HashIndex frames;
  std::vector<HashIndex> rows;  // One per event.
  size_t evicted = 0;           // Since unused strings and frames were last dropped.

  StringId intern(std::string_view text) {
    auto& all = profile.strings;
    if (text.empty()) return 0;
    const StringId id = strings.find_or_add(std::hash<std::string_view>()(text), all.size(),
                                            [&](StringId known) { return all[known] == text; });
    if (id == all.size()) all.emplace_back(text);
    return id;
  }

  FrameId intern(const Frame& frame) {
    auto& all = profile.frames;
    const auto same = [&](FrameId known) { return identity(all[known]) == identity(frame); };
    const FrameId id = frames.find_or_add(absl::HashOf(identity(frame)), all.size(), same);
    if (id == all.size()) all.push_back(frame);
    return id;
  }

  void insert(size_t event, Row&& row) {
    auto& all = profile.events[event].rows;
    const auto same = [&](uint32_t known) {
      return all[known].key == row.key && all[known].stack == row.stack;
    };
    const size_t hash = hash_ids(row.key) * 31 + hash_ids(row.stack);
    const uint32_t id = rows[event].find_or_add(hash, all.size(), same);
    if (id == all.size()) {
      all.push_back(std::move(row));
    } else {
      add_weight(all[id], row);
    }
  }

  void reindex_rows(size_t event) {
    rows[event] = {};
    for (Row& row : std::exchange(profile.events[event].rows, {})) insert(event, std::move(row));
  }

  Row other_row(const EventProfile& event) {
    const StringId name = intern(kOther);
    Row other{.key = std::vector<StringId>(event.keys.size())};
    for (const size_t column : event.plain_keys()) other.key[column] = name;
    if (event.has_stack()) other.stack = {intern(Frame{.function = name})};
    return other;
  }

  // Leaves the `max_keys` heaviest rows and [other]. The index of rows is stale afterwards.
  void evict(EventProfile& event) {
    if (event.rows.size() <= max_keys) return;
    Row other = other_row(event);
    const auto is_named = [&](const Row& row) {
      return row.key != other.key || row.stack != other.stack;
    };
    const auto named_end = std::partition(event.rows.begin(), event.rows.end(), is_named);
    const auto kept_end =
        std::min(event.rows.begin() + static_cast<ptrdiff_t>(max_keys), named_end);
    std::nth_element(event.rows.begin(), kept_end, named_end, [](const Row& a, const Row& b) {
      return std::tie(a.total, a.samples) > std::tie(b.total, b.samples);
    });
    std::for_each(kept_end, event.rows.end(), [&](const Row& row) { add_weight(other, row); });
    evicted += named_end - kept_end;
    event.rows.erase(kept_end, event.rows.end());
    event.rows.push_back(std::move(other));
  }

  void drop_unused_names() {
    make_canonical(profile);
    strings = {};
    frames = {};
    for (const std::string& text : std::exchange(profile.strings, {""})) intern(text);
    for (const Frame& frame : std::exchange(profile.frames, {})) intern(frame);
    for (size_t event = 0; event < rows.size(); ++event) reindex_rows(event);
    evicted = 0;
  }

  Profile finish() && {
    for (EventProfile& event : profile.events) evict(event);
    strings = {};
    frames = {};
    rows.clear();
    make_canonical(profile);
    return std::move(profile);
  }
};

Builder::Builder(size_t max_keys) : state_(new State{.max_keys = max_keys}) {}
Builder::Builder(Builder&& other) noexcept = default;
Builder& Builder::operator=(Builder&& other) noexcept = default;
Builder::~Builder() = default;

StringId Builder::intern(std::string_view text) {
  unsigned char bits = 0;
  for (const char byte : text) bits |= byte;
  return bits < 0x80 ? state_->intern(text) : state_->intern(valid_utf8(text));
}

FrameId Builder::intern(const Frame& frame) { return state_->intern(frame); }

std::string_view Builder::text(StringId id) const { return state_->profile.strings[id]; }

Row Builder::other_row(size_t event) { return state_->other_row(state_->profile.events[event]); }

size_t Builder::add_event(EventProfile event) {
  std::vector<Row> rows = std::exchange(event.rows, {});
  const size_t index = state_->profile.events.size();
  state_->profile.events.push_back(std::move(event));
  state_->rows.emplace_back();
  for (Row& row : rows) add_row(index, std::move(row));
  return index;
}

void Builder::add_row(size_t event, Row row) {
  EventProfile& target = state_->profile.events[event];
  row.key.resize(target.keys.size());
  state_->insert(event, std::move(row));
  // Waiting for twice the limit makes eviction cost a constant per row, and lets new rows grow.
  if (target.rows.size() / 2 > state_->max_keys) {
    state_->evict(target);
    state_->reindex_rows(event);
  }
}

void Builder::merge(const Profile& profile) {
  join_spans(state_->profile, profile);
  std::vector<StringId> strings(profile.strings.size(), kUnmapped);
  std::vector<FrameId> frames(profile.frames.size(), kUnmapped);
  const auto map_string = [&](StringId id) {
    if (strings[id] == kUnmapped) strings[id] = intern(profile.strings[id]);
    return strings[id];
  };
  const auto map_frame = [&](FrameId id) {
    if (frames[id] == kUnmapped) {
      Frame frame = profile.frames[id];
      for (const auto field : kFrameStrings) frame.*field = map_string(frame.*field);
      frames[id] = intern(frame);
    }
    return frames[id];
  };

  // One name can stand for two events, as after "-e cycles -e cycles". They pair up in order.
  std::vector<EventProfile>& events = state_->profile.events;
  std::vector<bool> paired(events.size() + profile.events.size());
  for (const EventProfile& event : profile.events) {
    size_t index = 0;
    while (index < events.size() && (paired[index] || events[index].name != event.name ||
                                     events[index].keys != event.keys)) {
      ++index;
    }
    paired[index] = true;
    if (index == events.size()) {
      add_event(event.description());
    } else {
      join_descriptions(events[index], event);
    }
    for (Row row : event.rows) {
      for (StringId& id : row.key) id = map_string(id);
      for (FrameId& id : row.stack) id = map_frame(id);
      add_row(index, std::move(row));
    }
  }
  if (state_->evicted > state_->max_keys) state_->drop_unused_names();
}

Profile Builder::snapshot() const { return State(*state_).finish(); }

Profile Builder::finish() && { return std::move(*state_).finish(); }

}  // namespace bpfsamp::profile
