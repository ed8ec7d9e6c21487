#pragma once

#include <optional>
#include <vector>

#include "datatypes/program.h"

namespace bpfsamp::datatypes {

// By operation.
struct Flow {
  std::vector<Value> accessed;  // The address: within an object, or else unknown.
  std::vector<uint64_t> masks;  // Of an `and`, the operand that is constant; else all bits.
};

// Types start from the facts, and follow moves, loads, arithmetic and calls. Empty if that takes
// too long.
[[nodiscard]] std::optional<Flow> follow_pointers(Program& program, const FunctionFacts& function,
                                                  const FlowGraph& graph);

}  // namespace bpfsamp::datatypes
