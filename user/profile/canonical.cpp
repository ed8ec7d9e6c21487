#include "profile/canonical.h"

#include <algorithm>

namespace bpfsamp::profile {
namespace {

// Keeps the marked items, sorted, and replaces each mark with the item's new position.
template <typename T, typename Less>
void keep_sorted(std::vector<T>& items, std::vector<uint32_t>& marks, const Less& less) {
  std::vector<uint32_t> order;
  for (uint32_t id = 0; id < items.size(); ++id) {
    if (marks[id] != 0) order.push_back(id);
  }
  std::ranges::sort(order, [&](uint32_t a, uint32_t b) { return less(items[a], items[b]); });
  std::vector<T> kept;
  kept.reserve(order.size());
  for (const uint32_t id : order) {
    marks[id] = kept.size();
    kept.push_back(std::move(items[id]));
  }
  items = std::move(kept);
}

bool comes_first(const Row& a, const Row& b) {
  if (a.total != b.total) return a.total > b.total;
  if (a.samples != b.samples) return a.samples > b.samples;
  return std::tie(a.key, a.stack, a.pid, a.tid) < std::tie(b.key, b.stack, b.pid, b.tid);
}

}  // namespace

void make_canonical(Profile& profile) {
  std::vector<StringId> strings(profile.strings.size());
  std::vector<FrameId> frames(profile.frames.size());
  strings[0] = 1;
  for (const EventProfile& event : profile.events) {
    for (const Row& row : event.rows) {
      for (const StringId id : row.key) strings[id] = 1;
      for (const FrameId id : row.stack) frames[id] = 1;
    }
  }
  for (FrameId id = 0; id < frames.size(); ++id) {
    if (frames[id] == 0) continue;
    for (const auto field : kFrameStrings) strings[profile.frames[id].*field] = 1;
  }

  keep_sorted(profile.strings, strings, std::less());
  for (Frame& frame : profile.frames) {
    for (const auto field : kFrameStrings) frame.*field = strings[frame.*field];
  }
  keep_sorted(profile.frames, frames,
              [](const Frame& a, const Frame& b) { return identity(a) < identity(b); });
  for (EventProfile& event : profile.events) {
    for (Row& row : event.rows) {
      for (StringId& id : row.key) id = strings[id];
      for (FrameId& id : row.stack) id = frames[id];
    }
    std::ranges::sort(event.rows, comes_first);
  }
}

}  // namespace bpfsamp::profile
