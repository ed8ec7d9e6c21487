#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"
#include "query/graph.h"
#include "query/term.h"

namespace bpfsamp::query {

[[nodiscard]] Result<Term> number_literal(Graph& graph, std::string_view typed);
[[nodiscard]] Term string_literal(std::string_view quoted);
// The bits of the nearest float of that width.
[[nodiscard]] Result<uint64_t> float_bits(std::string_view literal, int width);

}  // namespace bpfsamp::query
