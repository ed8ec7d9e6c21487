#include "kernel/rule_cache.h"

#include <algorithm>

#include "bpfsamp/code_address.h"
#include "kernel/maps.h"

namespace bpfsamp::kernel {

bool RuleCache::has(uint64_t code) const {
  const uint64_t block = code / RULE_BLOCK_BYTES;
  const uint32_t index = rule_block_index(block);
  return kernel_.blocks[index].block == block || kernel_.blocks[index ^ 1].block == block;
}

void RuleCache::teach(const binary::CodeFile& file, uint64_t code, bool with_neighbours) {
  const uint64_t blocks = with_neighbours ? 4 : 1;
  const uint64_t first = code / RULE_BLOCK_BYTES / blocks * blocks;
  for (uint64_t block = first; block < first + blocks; ++block) {
    if (!has(block * RULE_BLOCK_BYTES)) teach_block(file, block);
  }
}

void RuleCache::teach_block(const binary::CodeFile& file, uint64_t block) {
  const auto rows = unwinder_.block(file, code_offset(block * RULE_BLOCK_BYTES));
  rule_block filled{};
  for (size_t i = 0; i < std::min<size_t>(rows.size(), RULES_PER_BLOCK); ++i) {
    if (i > 0) filled.starts |= 1ULL << rows[i].offset;
    filled.rules[i] = index_of(rows[i].rule);
  }
  if (rows.size() > RULES_PER_BLOCK) filled.rules[RULES_PER_BLOCK - 1] = 0;  // The rest must ask.

  uint32_t index = rule_block_index(block);
  if (kernel_.blocks[index].block != 0) {
    index ^= kernel_.blocks[index ^ 1].block == 0 ? 1 : ++evictions_ % 2;
  }
  rule_block& entry = kernel_.blocks[index];
  shared_store(entry.block, 0);
  entry = filled;
  shared_store(entry.block, block);
}

uint16_t RuleCache::index_of(const unwind_rule& rule) {
  const std::tuple identity{rule.kind,    rule.cfa_offset, rule.return_slot,
                            rule.fp_slot, rule.addend,     rule.assumed};
  if (const auto known = indexes_.find(identity); known != indexes_.end()) return known->second;
  if (rule.kind == RULE_ASK || indexes_.size() + 1 == RULE_COUNT) return 0;
  const auto index = static_cast<uint16_t>(indexes_.size() + 1);
  kernel_.rules[index] = rule;
  return indexes_[identity] = index;
}

}  // namespace bpfsamp::kernel
