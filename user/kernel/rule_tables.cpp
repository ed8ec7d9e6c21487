#include "kernel/rule_tables.h"

#include <algorithm>

namespace bpfsamp::kernel {
namespace {

constexpr size_t kFirstChunkOffset = sizeof(rule_segment::rules);

// A program may still hold a place in a dropped segment, so its number must rest for a while.
static_assert(RuleTables::kBudgetBytes / SEGMENT_BYTES < SEGMENT_NUMBERS);
static_assert(SEGMENT_NUMBERS * SEGMENT_PLACES == 1 << CHUNK_PLACE_BITS);

}  // namespace

RuleTables::RuleTables(std::span<cache_set, CHUNK_SETS> directory, size_t budget_bytes)
    : directory_(directory), max_segments_(budget_bytes / SEGMENT_BYTES) {}

Result<int> RuleTables::open() {
  if (segments_.fd() < 0) {
    latest_ = TRY(MappedArray::create("bpfsamp_rules", sizeof(rule_segment)));
    segments_ = TRY(MapOfMaps::create("bpfsamp_tables", SEGMENT_NUMBERS, latest_.fd()));
  }
  return segments_.fd();
}

Status RuleTables::reserve() { return live_segments_ == 0 ? begin_segment() : Status{}; }

Status RuleTables::begin_segment() {
  MappedArray fresh = live_segments_ == 0 && latest_.fd() >= 0
                          ? std::move(latest_)
                          : TRY(MappedArray::create("bpfsamp_rules", sizeof(rule_segment)));
  const MapOfMaps::Entry entry{
      static_cast<uint32_t>((dropped_segments_ + live_segments_) % SEGMENT_NUMBERS), fresh.fd()};
  TRY(segments_.set({&entry, 1}));
  fresh.close_fd();
  latest_ = std::move(fresh);
  used_bytes_ = kFirstChunkOffset;
  numbers_ = {{unwind::identity_of({.kind = RULE_ASK}), 0}};
  std::ranges::fill(renumbered_, 0);
  if (++live_segments_ > max_segments_) drop_oldest_segment();
  return {};
}

void RuleTables::drop_oldest_segment() {
  const uint32_t number = dropped_segments_++ % SEGMENT_NUMBERS;
  for (cache_set& set : directory_) {
    for (__u64& word : set.ways) {
      if (word == 0 || word / SEGMENT_PLACES % SEGMENT_NUMBERS != number) continue;
      taught_.erase(word >> CHUNK_PLACE_BITS);
      shared_store(word, 0);
    }
  }
  segments_.erase(number);
  --live_segments_;
}

RuleTables::Taught RuleTables::taught(uint64_t code) const {
  const auto found = taught_.find(chunk_tag(code));
  return found == taught_.end() ? Taught::kNot : found->second;
}

// 0 also if the segment has all the rules that it can hold.
uint16_t RuleTables::number_of(const unwind_rule& rule) {
  const auto known = numbers_.find(unwind::identity_of(rule));
  if (known != numbers_.end()) return known->second;
  if (numbers_.size() == SEGMENT_RULES) return 0;
  const auto number = static_cast<uint16_t>(numbers_.size());
  latest_.at<rule_segment>()->rules[number] = rule;
  return numbers_[unwind::identity_of(rule)] = number;
}

bool RuleTables::write_chunk(uint64_t code, std::span<const rule_row> rows,
                             std::span<const unwind_rule> rules) {
  const size_t size = sizeof(chunk_index) + rows.size_bytes();
  if (used_bytes_ + size > SEGMENT_BYTES) return false;
  auto* written = latest_.at<rule_row>(used_bytes_ + sizeof(chunk_index));
  for (const rule_row& row : rows) {
    uint16_t& number = renumbered_[row.rule];
    if (number == 0 && rules[row.rule].kind != RULE_ASK) {
      number = number_of(rules[row.rule]);
      if (number == 0 && used_bytes_ != kFirstChunkOffset) return false;
    }
    *written++ = {row.offset, number};
  }
  chunk_index& index = *latest_.at<chunk_index>(used_bytes_);
  size_t row = 0;
  for (size_t block = 0; block <= CHUNK_BLOCKS; ++block) {
    while (row + 1 < rows.size() && rows[row + 1].offset <= block * BLOCK_BYTES) ++row;
    index.rows[block] = row;
  }

  const uint64_t segment = (dropped_segments_ + live_segments_ - 1) % SEGMENT_NUMBERS;
  const uint64_t tag = chunk_tag(code);
  __u64& word = choose_way(directory_[chunk_set(tag) % CHUNK_SETS], tag, CHUNK_PLACE_BITS);
  taught_.erase(word >> CHUNK_PLACE_BITS);
  shared_store(word, tag << CHUNK_PLACE_BITS |
                         ((segment * SEGMENT_PLACES) + (used_bytes_ / CHUNK_ALIGNMENT)));
  used_bytes_ += (size + CHUNK_ALIGNMENT - 1) / CHUNK_ALIGNMENT * CHUNK_ALIGNMENT;
  return true;
}

Status RuleTables::teach(uint64_t code, const unwind::ChunkRules& compiled, Taught how) {
  TRY(reserve());
  renumbered_.assign(compiled.rules.size(), 0);
  for (auto first = compiled.rows.begin(); first != compiled.rows.end(); code += CHUNK_BYTES) {
    const auto end = std::ranges::find(first + 1, compiled.rows.end(), 0, &rule_row::offset);
    const std::span rows(std::exchange(first, end), end);
    if (taught(code) >= how) continue;
    while (!write_chunk(code, rows, compiled.rules)) TRY(begin_segment());
    taught_[chunk_tag(code)] = how;
  }
  return {};
}

}  // namespace bpfsamp::kernel
