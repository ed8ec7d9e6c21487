#pragma once

#include <cstdint>
#include <tuple>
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
[[nodiscard]] inline auto identity_of(const unwind_rule& rule) {
  return std::tuple(rule.kind, rule.cfa_offset, rule.return_slot, rule.fp_slot, rule.addend,
                    rule.assumed);
}
using RuleIdentity = decltype(identity_of({}));

}  // namespace bpfsamp::unwind
