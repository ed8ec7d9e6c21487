#include "profile/builder.h"

#include <algorithm>

#include <absl/hash/hash.h>

#include "base/text.h"
#include "profile/canonical.h"
#include "profile/hash_index.h"
#include "profile/time_axis.h"

namespace bpfsamp::profile {
namespace {

constexpr uint32_t kUnmapped = UINT32_MAX;

void add_weight(Row& sum, const Row& row) {
  sum.samples += row.samples;
  sum.total += row.total;
  sum.hist.merge(row.hist);
  // Joining only when they are full costs a constant for each slice.
  if (sum.slices.size() + row.slices.size() > sum.slices.capacity()) {
    join_slices(sum.slices, 1);
    sum.slices.reserve((sum.slices.size() * 3 / 2) + row.slices.size());
  }
  sum.slices.insert(sum.slices.end(), row.slices.begin(), row.slices.end());
}

bool is_heavier(const Row& a, const Row& b) {
  return std::tie(a.total, a.samples) > std::tie(b.total, b.samples);
}

void join_spans(Profile& sum, const Profile& more) {
  if (sum.events.empty()) {
    sum.runs = more.runs;
    sum.is_of_processes = more.is_of_processes;
  } else if (sum.runs || more.runs) {
    sum.runs = sum.runs > 0U && more.runs > 0U ? *sum.runs + *more.runs : 0;
  }
  sum.is_of_processes &= more.is_of_processes;
  sum.gaps_ns += more.gaps_ns;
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

uint64_t middle_of(const Profile& profile) {
  return profile.start_unix_ns + (profile.duration_ns / 2);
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
      return all[known].key == row.key && all[known].stack == row.stack &&
             all[known].tid == row.tid && all[known].pid == row.pid;
    };
    const size_t hash =
        hash_ids(row.key) * 31 + hash_ids(row.stack) + (row.tid * size_t{0x9e3779b1});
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

  // The light rows give up their threads and instructions before any gives up its name.
  void join_details(size_t event) {
    std::vector<Row>& all = profile.events[event].rows;
    const auto has_details = [this](const Row& row) {
      return row.tid != 0 || (!row.stack.empty() && profile.frames[row.stack.back()].is_sampled);
    };
    for (const size_t kept : {max_keys / 2, size_t{0}}) {
      if (all.size() <= max_keys || std::ranges::none_of(all, has_details)) return;
      const auto light = all.begin() + static_cast<ptrdiff_t>(kept);
      std::ranges::nth_element(all, light, is_heavier);
      std::for_each(light, all.end(), [this](Row& row) {
        row.pid = row.tid = 0;
        if (row.stack.empty()) return;
        Frame leaf = profile.frames[row.stack.back()];
        leaf.is_sampled = false;
        row.stack.back() = intern(leaf);
      });
      reindex_rows(event);
    }
  }

  // Leaves the `max_keys` heaviest rows and [other]. The index of rows is stale afterwards.
  void evict(size_t index) {
    join_details(index);
    EventProfile& event = profile.events[index];
    if (event.rows.size() <= max_keys) return;
    Row other = other_row(event);
    const auto is_named = [&](const Row& row) {
      return row.key != other.key || row.stack != other.stack;
    };
    const auto named_end = std::partition(event.rows.begin(), event.rows.end(), is_named);
    const auto kept_end =
        std::min(event.rows.begin() + static_cast<ptrdiff_t>(max_keys), named_end);
    std::nth_element(event.rows.begin(), kept_end, named_end, is_heavier);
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

  void for_each_row(const auto& visit) {
    for (EventProfile& event : profile.events) std::ranges::for_each(event.rows, visit);
  }

  // Beside a result with a time axis, one without counts as a single slice. Call it before the
  // spans are joined.
  void join_axes(const Profile& more) {
    const auto has_rows = [](const Profile& side) {
      return std::ranges::any_of(side.events,
                                 [](const auto& event) { return !event.rows.empty(); });
    };
    const auto length = [&](const Profile& side) {
      return side.slice_ns == 0 && has_rows(side) ? side.duration_ns : side.slice_ns;
    };
    const auto is_undated = [&](const Profile& side) {
      return side.start_unix_ns == 0 && has_rows(side);
    };
    if (profile.slice_ns == 0 && more.slice_ns == 0) return;
    if (is_undated(profile) || is_undated(more)) {
      profile.slice_ns = 0;
      for_each_row([](Row& row) { row.slices = {}; });
      return;
    }
    const uint64_t slice_ns = std::max(length(profile), length(more));
    if (profile.slice_ns == 0)
      for_each_row([this](Row& row) { row.slices = slices_at(row, middle_of(profile)); });
    lengthen_slices(slice_ns);
  }

  void lengthen_slices(uint64_t wanted_ns) {
    const uint64_t slice_ns = slice_length_for(profile.duration_ns, wanted_ns);
    if (slice_ns == std::exchange(profile.slice_ns, slice_ns)) return;
    for_each_row([slice_ns](Row& row) { join_slices(row.slices, slice_ns); });
  }

  // A large machine can have thousands of rows in every slice.
  void bound_slices() {
    const auto are_too_many = [this] {
      size_t count = 0;
      for_each_row(
          [&count](const Row& row) { count += std::max<size_t>(row.slices.size(), 1) - 1; });
      return count > kMostRowSlices;
    };
    if (profile.slice_ns == 0 || !are_too_many()) return;
    for_each_row([](Row& row) { join_slices(row.slices, 1); });
    while (profile.slice_ns < profile.duration_ns && are_too_many())
      lengthen_slices(profile.slice_ns + 1);
  }

  Profile finish(bool is_canonical = true) && {
    for (size_t event = 0; event < rows.size(); ++event) evict(event);
    for_each_row([](Row& row) { join_slices(row.slices, 1); });
    strings = {};
    frames = {};
    rows.clear();
    if (is_canonical) make_canonical(profile);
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

FrameId Builder::sampled_at(FrameId frame, uint64_t offset) {
  Frame leaf = state_->profile.frames[frame];
  leaf.offset = offset;
  leaf.is_sampled = true;
  return state_->intern(leaf);
}

const Frame& Builder::frame(FrameId id) const { return state_->profile.frames[id]; }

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
    state_->evict(event);
    state_->reindex_rows(event);
  }
}

void Builder::merge(const Profile& profile) {
  state_->join_axes(profile);
  join_spans(state_->profile, profile);
  if (state_->profile.slice_ns != 0) state_->lengthen_slices(state_->profile.slice_ns);
  const uint64_t slice_ns = state_->profile.slice_ns;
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
      if (slice_ns == 0) {
        row.slices.clear();
      } else if (slice_ns != profile.slice_ns) {
        if (profile.slice_ns == 0) row.slices = slices_at(row, middle_of(profile));
        join_slices(row.slices, slice_ns);
      }
      add_row(index, std::move(row));
    }
  }
  state_->bound_slices();
  if (state_->evicted > state_->max_keys) state_->drop_unused_names();
}

Profile Builder::snapshot() const { return State(*state_).finish(); }

Profile Builder::finish() && { return std::move(*state_).finish(); }

Profile Builder::finish_unsorted() && { return std::move(*state_).finish(false); }

}  // namespace bpfsamp::profile
