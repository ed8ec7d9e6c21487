#include "unwind/rule_list.h"

#include <algorithm>

namespace bpfsamp::unwind {

uint16_t RuleList::number_of(const unwind_rule& rule) {
  const auto known = numbers_.find(identity_of(rule));
  if (known != numbers_.end()) return known->second;
  if (result_.rules.size() > UINT16_MAX) return 0;
  result_.rules.push_back(rule);
  return numbers_[identity_of(rule)] = result_.rules.size() - 1;
}

uint16_t RuleList::number_of(const CfiProgram& program, CfiProgram::RuleKey key) {
  if (by_key_.size() > UINT16_MAX) by_key_.clear();
  const auto [known, is_new] = by_key_.try_emplace(key);
  if (is_new) known->second = number_of(simplify(program.row(0).row));
  return known->second;
}

void RuleList::add(uint16_t rule, uint64_t size) {
  for (const uint64_t end = offset_ + size; offset_ < end;) {
    const uint64_t within = offset_ % CHUNK_BYTES;
    if (within == 0 || result_.rows.back().rule != rule) {
      result_.rows.push_back({static_cast<uint16_t>(within), rule});
    }
    offset_ = std::min(end, offset_ - within + CHUNK_BYTES);
  }
}

}  // namespace bpfsamp::unwind
