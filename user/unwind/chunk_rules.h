#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include "bpfsamp/rule_tables.h"

namespace bpfsamp::unwind {

// The rules of consecutive chunks of a file, as the kernel is taught them.
struct ChunkRules {
  std::vector<unwind_rule> rules;
  // Those of each chunk in turn, ascending. A row at offset 0 begins a chunk.
  std::vector<rule_row> rows;
};

// For use as the key of a map.
using RuleIdentity = std::array<uint64_t, 2>;
[[nodiscard]] inline RuleIdentity identity_of(const unwind_rule& rule) {
  static_assert(std::has_unique_object_representations_v<unwind_rule>);
  return std::bit_cast<RuleIdentity>(rule);
}

}  // namespace bpfsamp::unwind
