#pragma once

#include <cstdint>

#include <absl/container/flat_hash_map.h>

#include "unwind/cfi_program.h"
#include "unwind/chunk_rules.h"

namespace bpfsamp::unwind {

// Gathers rules for one stretch of code after another, and cuts them into chunks. Rule 0 is
// RULE_ASK.
class RuleList {
 public:
  explicit RuleList(uint64_t offset) : offset_(offset) { number_of({.kind = RULE_ASK}); }

  [[nodiscard]] uint64_t offset() const { return offset_; }
  uint16_t number_of(const unwind_rule& rule);
  // Of the program's present row, which has that key.
  uint16_t number_of(const CfiProgram& program, CfiProgram::RuleKey key);
  void add(uint16_t rule, uint64_t size);
  [[nodiscard]] ChunkRules finish() && { return std::move(result_); }

 private:
  uint64_t offset_;
  ChunkRules result_;
  absl::flat_hash_map<RuleIdentity, uint16_t> numbers_;
  absl::flat_hash_map<CfiProgram::RuleKey, uint16_t> by_key_;
};

}  // namespace bpfsamp::unwind
