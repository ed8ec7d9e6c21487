#include "datatypes/live_facts.h"

#include <algorithm>

#include "unwind/registers.h"

namespace bpfsamp::datatypes {

LiveFacts::LiveFacts(Layout& layout, const TypeTable& types, const FunctionFacts& function,
                     const FlowGraph& graph, Budget& budget)
    : layout_(layout), types_(types), budget_(budget), of_registers_(graph.operations().size()) {
  constexpr size_t kMaxFactsAtOnce = 64;
  std::vector<bool> is_label(graph.operations().size());
  for (const FlowGraph::Block& block : graph.blocks())
    is_label[block.first] =
        &block != &graph.blocks()[graph.order().front()] || !block.predecessors.empty();
  for (const Fact& fact : function.facts) {
    const uint32_t first = graph.first_from(fact.code.start);
    uint32_t end = graph.first_from(fact.code.end);
    // At a label, an empty range may be about the end of the block before.
    if (fact.code.start == fact.code.end && first < is_label.size() && !is_label[first] &&
        graph.operations()[first].address == fact.code.start)
      ++end;
    if (fact.is_in_frame) {
      of_frame_.push_back({first, end, &fact});
      continue;
    }
    for (uint32_t operation = first;
         operation < end && budget_.spend(1 + (of_registers_[operation].size() / 4)); ++operation) {
      std::vector<const Fact*>& live = of_registers_[operation];
      const auto repeats = [&](const Fact* other) {
        return other->anchor == fact.anchor && other->offset == fact.offset &&
               other->object == fact.object;
      };
      if (live.size() < kMaxFactsAtOnce && std::ranges::none_of(live, repeats))
        live.push_back(&fact);
    }
  }
}

uint16_t LiveFacts::described(uint32_t operation) const {
  uint16_t registers = 0;
  for (const Fact* fact : of_registers_[operation]) registers |= 1U << fact->anchor;
  return registers;
}

Value LiveFacts::pointer_in(uint8_t reg, uint32_t operation, int64_t displacement) {
  Value pointer;
  for (const Fact* fact : of_registers_[operation]) {
    if (fact->anchor == reg && budget_.spend())
      pointer = layout_.both(pointer, fact->object.plus(-fact->offset), displacement, true);
  }
  return pointer;
}

Value LiveFacts::variable_at(const Value& address, uint32_t operation, const MachineState& state,
                             const Value& sp) {
  Value variable;
  int depth = -1;
  Value pointee;
  const auto consider = [&](const Fact& fact) {
    const Value anchor = fact.anchor == Fact::kCfa       ? Value::exact(Value::Base::kFrame, 0)
                         : fact.anchor == unwind::kX86Sp ? sp
                                                         : state.registers[fact.anchor];
    const int64_t within = address.offset - anchor.offset - fact.offset;
    if (!anchor.is_exact(Value::Base::kFrame) || anchor.id != address.id || within < 0 ||
        within >= fact.size)
      return;
    if (!budget_.spend()) return;
    const Value found =
        within_variable(types_, fact.object.plus(within), fact.size - within, address);
    if (!fact.is_variable) {
      // A pointer to a scalar is as likely to mark the end of an array as to be used.
      if (types_[found.id].has_members()) pointee = layout_.both(pointee, found, 0, true);
    } else if (!layout_.encloses(variable, found)) {
      // Variables share a slot if their lives differ. An inner scope's is the one that lives there.
      if (fact.depth > depth || layout_.encloses(found, variable)) {
        variable = found;
      } else if (fact.depth == depth) {
        variable = {};
      }
      depth = std::max(depth, fact.depth);
    }
  };
  if (!budget_.spend(1 + (of_frame_.size() / 16))) return {};
  for (const FrameFact& each : of_frame_) {
    if (operation >= each.first && operation < each.end) consider(*each.fact);
  }
  for (const Fact* fact : of_registers_[operation]) consider(*fact);
  return variable.is_object() ? variable : pointee;
}

}  // namespace bpfsamp::datatypes
