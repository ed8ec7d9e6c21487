#pragma once

#include "bpfsamp/query_frame.h"
#include "query/graph.h"

namespace bpfsamp::query {

// What is not yet known when the first stage runs.
inline constexpr uint64_t kVectorInputs = INPUT_BIT(INPUT_VECTORS);
inline constexpr uint64_t kNameInputs =
    (INPUT_BIT(INPUT_REGISTERS) - INPUT_BIT(INPUT_COMM_VERDICT)) |
    (INPUT_BIT(INPUT_COUNT) - INPUT_BIT(INPUT_FIRST_TEXT));

// Conditions that together equal a filter. Each rejects all that its inputs allow it to.
struct FilterStages {
  Value plain;
  Value names;
  Value vectors;
};

[[nodiscard]] FilterStages split_filter(Value condition);

}  // namespace bpfsamp::query
