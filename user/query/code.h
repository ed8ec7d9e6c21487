#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/result.h"
#include "query/graph.h"
#include "query/plan.h"

namespace bpfsamp::query {

inline constexpr size_t kMaxInstructions = 12000;  // For all the code of a plan.

struct Store {
  size_t offset;  // Into query_frame.
  Value value;
};

[[nodiscard]] Result<Code> emit_filter(Value condition);
[[nodiscard]] Result<Code> emit_stores(const Graph& graph, std::span<const Store> stores);

// Runs emitted code as the kernel would, and returns r0.
uint64_t interpret(const Code& code, query_frame& frame);

}  // namespace bpfsamp::query
