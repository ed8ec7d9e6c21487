#include "store/shorten.h"

#include <algorithm>
#include <cmath>
#include <span>

#include <absl/container/flat_hash_map.h>

#include "profile/canonical.h"
#include "profile/labels.h"

namespace bpfsamp::store {
namespace {

using profile::FrameId;

// Of the weight that a path of callers needs to stay: what keeps a stack whole, and what keeps a
// sampled function below such a path.
constexpr double kWholeShare = 1.0 / 4;
constexpr double kLeafShare = 1.0 / 64;

// By FrameId, the frame of the same function without a line or an instruction. Adds those.
std::vector<FrameId> function_frames(profile::Profile& profile) {
  std::vector<FrameId> ids(profile.frames.size());
  absl::flat_hash_map<decltype(identity(profile::Frame())), FrameId> known;
  known.reserve(ids.size());
  for (FrameId id = 0; id < ids.size(); ++id) {
    profile::Frame frame = profile.frames[id];
    frame.line = 0;
    frame.is_sampled = false;
    const bool is_plain = frame == profile.frames[id];
    ids[id] =
        known.try_emplace(identity(frame), is_plain ? id : profile.frames.size()).first->second;
    if (ids[id] == profile.frames.size()) profile.frames.push_back(frame);
  }
  return ids;
}

// With the rows in the order of keys and functions, a path of callers is a run of neighbours.
class Shortener {
 public:
  Shortener(const profile::Profile& profile, profile::EventProfile& event,
            const std::vector<FrameId>& functions)
      : functions_(functions) {
    for (profile::Row& row : event.rows) {
      Item item{.row = &row, .leaf = sampled_function(profile, row)};
      for (const FrameId frame : std::span(row.stack).subspan(item.leaf))
        item.leaf_hash = absl::HashOf(item.leaf_hash, functions[frame]);
      items_.push_back(item);
    }
    std::ranges::sort(items_, [this](const Item& a, const Item& b) {
      if (a.row->key != b.row->key) return a.row->key < b.row->key;
      const std::vector<FrameId>& left = a.row->stack;
      const std::vector<FrameId>& right = b.row->stack;
      const size_t depth = common_depth(a, b);
      return depth < right.size() &&
             (depth == left.size() || functions_[left[depth]] < functions_[right[depth]]);
    });
    for (auto first = items_.begin(); first != items_.end();) {
      const auto end = std::find_if(
          first, items_.end(), [&](const Item& item) { return item.row->key != first->row->key; });
      weigh(groups_.emplace_back(first, end));
      first = end;
    }
  }

  // Finds the lowest threshold that leaves few enough rows, by bisection.
  void shorten(size_t rows, FrameId other) {
    constexpr int kSteps = 7;
    double low = whole_ / static_cast<double>(rows) / 16;
    double high = whole_ / static_cast<double>(rows) / kLeafShare * 4;
    for (int step = 0; step < kSteps; ++step) {
      const double middle = std::sqrt(low * high);
      (rows_left_by(middle) <= rows + groups_.size() ? high : low) = middle;
    }
    rows_left_by(high);
    for (const Item& item : items_) {
      if (item.weight < high * kWholeShare)
        cut(item, leaf_weights_[item.leaf_key()] >= high * kLeafShare, other);
    }
  }

 private:
  struct Item {
    profile::Row* row = nullptr;
    size_t leaf = 0;  // Where the sampled function is in its stack.
    size_t leaf_hash = 0;
    size_t shared = 0;  // Frames in common with the item before.
    double weight = 0;
    size_t depth = 0;  // Of the longest path that stays, and that path's number.
    size_t path = 0;

    [[nodiscard]] std::pair<size_t, size_t> leaf_key() const {
      return {(2 * path) + (depth < leaf ? 1 : 0), leaf_hash};
    }
  };

  [[nodiscard]] size_t common_depth(const Item& a, const Item& b) const {
    const auto same = [this](FrameId x, FrameId y) {
      return x == y || functions_[x] == functions_[y];
    };
    return std::ranges::mismatch(a.row->stack, b.row->stack, same).in1 - a.row->stack.begin();
  }

  // Keys get rows by the root of their weight, so that a large container leaves some to the small.
  void weigh(std::span<Item> group) {
    double total = 0;
    for (Item& item : group)
      total += item.weight = static_cast<double>(std::max<uint64_t>(item.row->total, 1));
    for (size_t i = 0; i < group.size(); ++i) {
      whole_ += group[i].weight /= std::sqrt(total);
      if (i > 0) group[i].shared = common_depth(group[i - 1], group[i]);
    }
  }

  // Paths end innermost first, and one that is heavy enough takes its items that have none yet.
  void find_paths(std::span<Item> group, double threshold) {
    struct Path {
      size_t depth = 0;
      size_t first = 0;
      double weight = 0;
    };
    std::vector<Path> open(1);
    std::vector<size_t> waiting;
    const auto take_items = [&](const Path& path) {
      ++paths_;
      for (; !waiting.empty() && waiting.back() >= path.first; waiting.pop_back()) {
        group[waiting.back()].depth = path.depth;
        group[waiting.back()].path = paths_;
      }
    };
    for (size_t i = 0; i < group.size(); ++i) {
      waiting.push_back(i);
      const size_t next_depth = i + 1 < group.size() ? group[i + 1].shared : 0;
      Path ended{next_depth, i, group[i].weight};
      for (; open.back().depth > next_depth; open.pop_back()) {
        ended.first = open.back().first;
        ended.weight = open.back().weight += ended.weight;
        if (ended.weight >= threshold) take_items(open.back());
      }
      if (open.back().depth == next_depth) {
        open.back().weight += ended.weight;
      } else {
        open.push_back(ended);
      }
    }
    take_items({});
  }

  size_t rows_left_by(double threshold) {
    paths_ = 0;
    for (const std::span<Item> group : groups_) find_paths(group, threshold);
    leaf_weights_.clear();
    leaf_weights_.reserve(items_.size());
    size_t rows = 0;
    for (const Item& item : items_) {
      if (item.weight >= threshold * kWholeShare) {
        ++rows;
      } else {
        leaf_weights_[item.leaf_key()] += item.weight;
      }
    }
    std::vector<bool> has_rest(paths_ + 1);
    for (const auto& [key, weight] : leaf_weights_) {
      if (weight >= threshold * kLeafShare) {
        ++rows;
      } else {
        has_rest[key.first / 2] = true;
      }
    }
    return rows + std::ranges::count(has_rest, true);
  }

  void cut(const Item& item, bool keeps_leaf, FrameId other) const {
    std::vector<FrameId>& stack = item.row->stack;
    item.row->pid = item.row->tid = 0;
    for (FrameId& frame : stack) frame = functions_[frame];
    const size_t end = keeps_leaf ? item.leaf : stack.size();
    if (item.depth >= end) return;
    const auto first = stack.begin() + static_cast<ptrdiff_t>(item.depth);
    *first = other;
    stack.erase(first + 1, stack.begin() + static_cast<ptrdiff_t>(end));
    const auto are_other = [other](FrameId a, FrameId b) { return a == other && b == other; };
    stack.erase(std::ranges::unique(stack, are_other).begin(), stack.end());
  }

  const std::vector<FrameId>& functions_;
  std::vector<Item> items_;
  std::vector<std::span<Item>> groups_;  // Of equal keys.
  double whole_ = 0;
  size_t paths_ = 0;
  absl::flat_hash_map<std::pair<size_t, size_t>, double> leaf_weights_;
};

}  // namespace

bool shorten_stacks(profile::Profile& profile, size_t rows) {
  constexpr char kNote[] =
      "light stacks were shortened to save room; the frame [other] stands for what they lost";
  const auto is_large = [rows](const profile::EventProfile& event) {
    return event.has_stack() && event.rows.size() > rows;
  };
  if (std::ranges::none_of(profile.events, is_large)) return false;
  const profile::StringId name =
      std::ranges::find(profile.strings, profile::kOther) - profile.strings.begin();
  if (name == profile.strings.size()) profile.strings.emplace_back(profile::kOther);
  profile.frames.push_back({.function = name});
  const std::vector<FrameId> functions = function_frames(profile);
  for (profile::EventProfile& event : profile.events) {
    if (!is_large(event)) continue;
    Shortener(profile, event, functions).shorten(rows, functions.back());
    if (std::ranges::count(event.notes, kNote) == 0) event.notes.insert(event.notes.begin(), kNote);
  }
  return true;
}

}  // namespace bpfsamp::store
