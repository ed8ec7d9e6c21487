#pragma once

#include <vector>

#include "datatypes/program.h"

namespace bpfsamp::datatypes {

// For each operation, the address that it accesses: within an object, or else unknown. Types start
// from the facts, and follow moves, loads, arithmetic and calls. Empty if it takes too long.
[[nodiscard]] std::vector<Value> follow_pointers(Program& program, const FunctionFacts& function, const FlowGraph& graph);

}  // namespace bpfsamp::datatypes
