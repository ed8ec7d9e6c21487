#include "profile/call_tree.h"

#include <algorithm>
#include <deque>
#include <queue>

#include <absl/container/flat_hash_map.h>

namespace bpfsamp::profile {
namespace {

// A row, and the frame of it that a node stands for.
struct Position {
  const Row* row;
  ptrdiff_t index;
  bool is_self;  // Of a tree of callers.
};

// Only the nodes that are shown are split further, so the cost follows the output.
class TreeGrower {
 public:
  TreeGrower(const std::optional<Judge>& judge, const Labels& labels, int step)
      : judge_(judge), labels_(labels), step_(step) {}

  CallTree grow(std::vector<Position> roots, TreeLimits limits) && {
    branches_.push_back({.positions = std::move(roots)});
    split(0, 0);
    for (size_t shown = 0; shown < limits.nodes && !waiting_.empty(); ++shown) {
      const size_t heaviest = -waiting_.top().second;
      if (branches_[heaviest].node.weight < limits.least_weight) break;
      waiting_.pop();
      branches_[branches_[heaviest].parent].children.push_back(heaviest);
      split(heaviest, step_);
    }
    CallTree tree{.branches_left_out = waiting_.size()};
    for (std::vector<size_t> next{0}; !next.empty();) {
      const Branch& branch = branches_[next.back()];
      if (next.back() != 0) tree.nodes.push_back(branch.node);
      next.pop_back();
      next.insert(next.end(), branch.children.rbegin(), branch.children.rend());
    }
    return tree;
  }

 private:
  struct Branch {
    TreeNode node;
    size_t parent = 0;
    std::vector<Position> positions;
    std::vector<size_t> children;
  };

  void split(size_t parent, int step) {
    const size_t depth = parent == 0 ? 0 : branches_[parent].node.depth + 1;
    const size_t first = branches_.size();
    absl::flat_hash_map<uint32_t, Branch*> by_label;
    for (Position position : std::exchange(branches_[parent].positions, {})) {
      const Row& row = *position.row;
      position.index += step;
      if (position.index < 0 || position.index >= std::ssize(row.stack)) continue;
      const uint32_t label = labels_.of_frame[row.stack[position.index]];
      Branch*& child = by_label[label];
      if (child == nullptr) child = &branches_.emplace_back(Branch{{label, depth}, parent});
      child->positions.push_back(position);
      child->node.total += row.total;
      child->node.samples += row.samples;
      if (step_ < 0 ? position.is_self : position.index + 1 == std::ssize(row.stack))
        child->node.self += row.total;
    }
    for (size_t id = first; id < branches_.size(); ++id) {
      weigh(branches_[id]);
      waiting_.emplace(branches_[id].node.weight, -id);
    }
  }

  void weigh(Branch& branch) const {
    TreeNode& node = branch.node;
    node.weight = static_cast<double>(node.total);
    if (!judge_) return;
    std::vector<const Row*> rows;
    for (const Position& position : branch.positions) rows.push_back(position.row);
    node.change = judge_->rows(rows);
    node.weight = std::max(node.change.before, node.change.after);
  }

  const std::optional<Judge>& judge_;
  const Labels& labels_;
  const int step_;
  std::deque<Branch> branches_;
  std::priority_queue<std::pair<double, size_t>> waiting_;  // Weights and negated indexes.
};

}  // namespace

CallTree callee_tree(const TreeRows& rows, const Labels& labels, TreeLimits limits) {
  std::vector<Position> roots;
  for (const EventProfile* event : rows.events) {
    for (const Row& row : event->rows) roots.push_back({&row, 0, false});
  }
  return TreeGrower(rows.judge, labels, 1).grow(std::move(roots), limits);
}

CallTree caller_tree(const TreeRows& rows, const Labels& labels, const std::vector<bool>& marked,
                     TreeLimits limits) {
  std::vector<Position> roots;
  for (const EventProfile* event : rows.events) {
    for (const Row& row : event->rows) {
      const auto frame = std::ranges::find_if(row.stack, [&](FrameId id) { return marked[id]; });
      if (frame == row.stack.end()) continue;
      roots.push_back({&row, frame - row.stack.begin(),
                       labels.of_frame[*frame] == labels.of_frame[row.stack.back()]});
    }
  }
  return TreeGrower(rows.judge, labels, -1).grow(std::move(roots), limits);
}

}  // namespace bpfsamp::profile
