#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"
#include "query/graph.h"
#include "query/term.h"

namespace bpfsamp::query {

struct TimeUnit {
  std::string_view name;
  uint64_t ns;
};
inline constexpr TimeUnit kTimeUnits[] = {
    {"s", 1'000'000'000}, {"ms", 1'000'000}, {"us", 1'000}, {"ns", 1}};

[[nodiscard]] Result<Term> number_literal(Graph& graph, std::string_view typed);
[[nodiscard]] Term string_literal(std::string_view quoted);
// The bits of the nearest float of that width.
[[nodiscard]] Result<uint64_t> float_bits(std::string_view literal, int width);

}  // namespace bpfsamp::query
