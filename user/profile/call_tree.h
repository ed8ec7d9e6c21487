#pragma once

#include <cstdint>
#include <vector>

#include "profile/comparison.h"
#include "profile/labels.h"
#include "profile/profile.h"

namespace bpfsamp::profile {

struct TreeNode {
  uint32_t label = 0;
  size_t depth = 0;
  uint64_t total = 0;
  uint64_t self = 0;  // The part in which the function of this node, or of its root, was running.
  uint64_t samples = 0;
  Change change;  // In a comparison, where the three above are of both sides together.
  double weight = 0;
};

struct CallTree {
  std::vector<TreeNode> nodes;  // Each is followed by its children, heaviest first.
  size_t branches_left_out = 0;
};

struct TreeLimits {
  size_t nodes = SIZE_MAX;  // The heaviest.
  double least_weight = 0;
};

// The rows of an event, or those of a pair of events, which then weigh as on their heavier side.
struct TreeRows {
  explicit TreeRows(const EventProfile& event) : events{&event} {}
  TreeRows(const Comparison& comparison, size_t pair)
      : events{&comparison.before(pair), &comparison.after(pair)},
        judge(std::in_place, comparison, pair) {}

  std::vector<const EventProfile*> events;
  std::optional<Judge> judge;
};

// From the outermost frames to what they call.
[[nodiscard]] CallTree callee_tree(const TreeRows& rows, const Labels& labels, TreeLimits limits);
// From the marked frames to their callers. Of several in one stack, the outermost counts.
[[nodiscard]] CallTree caller_tree(const TreeRows& rows, const Labels& labels,
                                   const std::vector<bool>& marked, TreeLimits limits);

}  // namespace bpfsamp::profile
