#include "query/filter_stages.h"

#include <vector>

#include "bpfsamp/query_frame.h"
#include "query/arithmetic.h"

namespace bpfsamp::query {
namespace {

bool joins_conditions(const Graph& graph, const Node& node, uint64_t operation) {
  return node.kind == Node::Kind::kOperation && node.number == operation &&
         graph.nodes()[node.left].bits <= 1 && graph.nodes()[node.right].bits <= 1;
}

struct Bounds {
  Value surely;
  Value possibly;
};

// For each condition up to `last`, what can be said without the unknown inputs.
std::vector<Bounds> bounds_without(uint64_t unknown, Value last) {
  Graph& graph = *last.graph;
  std::vector<Bounds> bounds;
  for (int id = 0; id <= last.id; ++id) {
    const Value value{&graph, id};
    const Node node = value.node();
    Bounds found{graph.constant(0), graph.constant(1)};
    if ((node.inputs & unknown) == 0) {
      found = {value, value};
    } else if (joins_conditions(graph, node, BPF_AND) || joins_conditions(graph, node, BPF_OR)) {
      const int operation = static_cast<int>(node.number);
      const Bounds a = bounds[node.left];
      const Bounds b = bounds[node.right];
      found = {graph.apply(operation, a.surely, b.surely),
               graph.apply(operation, a.possibly, b.possibly)};
    } else if (joins_conditions(graph, node, BPF_XOR) && Value{&graph, node.right}.is(1)) {
      found = {bounds[node.left].possibly ^ 1, bounds[node.left].surely ^ 1};
    }
    bounds.push_back(found);
  }
  return bounds;
}

}  // namespace

FilterStages split_filter(Value condition) {
  const std::vector<Bounds> plain = bounds_without(kNameInputs | kVectorInputs, condition);
  const std::vector<Bounds> names = bounds_without(kVectorInputs, condition);
  const Value always = condition.constant(1);
  FilterStages stages{always, always, always};
  // A later stage leaves out the parts of a conjunction that an earlier one has settled.
  std::vector<bool> is_part(condition.id + 1);
  is_part[condition.id] = true;
  for (int id = condition.id; id >= 0; --id) {
    if (!is_part[id]) continue;
    const Value part{condition.graph, id};
    if (joins_conditions(*condition.graph, part.node(), BPF_AND)) {
      is_part[part.node().left] = is_part[part.node().right] = true;
      continue;
    }
    stages.plain = stages.plain & plain[id].possibly;
    if (names[id].possibly.id != plain[id].possibly.id)
      stages.names = stages.names & names[id].possibly;
    if (id != names[id].possibly.id) stages.vectors = stages.vectors & part;
  }
  return stages;
}

}  // namespace bpfsamp::query
