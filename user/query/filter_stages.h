#pragma once

#include "query/graph.h"

namespace bpfsamp::query {

// Conditions that together equal a filter. Each rejects all that its inputs allow it to.
struct FilterStages {
  Value plain;
  Value names;
  Value vectors;
};

[[nodiscard]] FilterStages split_filter(Value condition);

}  // namespace bpfsamp::query
