#pragma once

#include <cstdint>
#include <vector>

#include "profile/labels.h"
#include "profile/profile.h"

namespace bpfsamp::profile {

struct TreeNode {
  uint32_t label = 0;
  size_t depth = 0;
  uint64_t total = 0;
  uint64_t self = 0;  // The part in which the function of this node, or of its root, was running.
  uint64_t samples = 0;
};

struct CallTree {
  std::vector<TreeNode> nodes;  // Each is followed by its children, heaviest first.
  size_t branches_left_out = 0;
};

struct TreeLimits {
  size_t nodes = SIZE_MAX;  // The heaviest.
  uint64_t least_total = 0;
};

// From the outermost frames to what they call.
[[nodiscard]] CallTree callee_tree(const EventProfile& event, const Labels& labels,
                                   TreeLimits limits);
// From the marked frames to their callers. Of several in one stack, the outermost counts.
[[nodiscard]] CallTree caller_tree(const EventProfile& event, const Labels& labels,
                                   const std::vector<bool>& marked, TreeLimits limits);

}  // namespace bpfsamp::profile
