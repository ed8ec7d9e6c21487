#include "query/data_source.h"

#include <linux/perf_event.h>

#include "query/arithmetic.h"

namespace bpfsamp::query {
namespace {

using Decoded = DataSourceField::Decoded;

constexpr std::string_view kOperations[] = {"load", "store", "prefetch", "exec"};
constexpr std::string_view kSnoops[] = {"none", "miss", "hit", "fwd", "peer", "HITM"};
constexpr std::string_view kTlbOutcomes[] = {"hit", "miss"};
constexpr std::string_view kBlockers[] = {"", "data", "address", "both"};
// By mem_lvl_num, and then again for an access that is only known to have missed that level.
constexpr std::string_view kLevels[] = {
    "",          "L1",       "L2",         "L3",       "L4",
    "MHB",       "MSC",      "L0",         "uncached", "CXL",
    "IO",        "cache",    "LFB",        "RAM",      "PMEM",
    "",          "",         "L1 miss",    "L2 miss",  "L3 miss",
    "L4 miss",   "MHB miss", "MSC miss",   "L0 miss",  "uncached miss",
    "CXL miss",  "IO miss",  "cache miss", "LFB miss", "RAM miss",
    "PMEM miss", ""};
// The mem_lvl_num of each level in the older mask, from PERF_MEM_LVL_L1 up, a hex digit each.
constexpr uint64_t kLevelOfMaskBit = 0x8abbddd32c1;
constexpr uint64_t kRemoteMaskBits = (PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2 |
                                      PERF_MEM_LVL_REM_CCE1 | PERF_MEM_LVL_REM_CCE2) /
                                     PERF_MEM_LVL_L1;

// The masks start with a bit for "not available". Drivers leave it set when they add others.
Value flags_at(Value source, int shift, int count) { return bit_field(source, shift + 1, count); }
Decoded highest_flag(Value flags) { return {floor_log2(flags), nonzero(flags)}; }

Value level_number(Value source) { return bit_field(source, PERF_MEM_LVLNUM_SHIFT, 4); }
Value has_level_number(Value source) { return (uint64_t{0x7ffe} >> level_number(source)) & 1; }
// Of several levels in the mask, the closest.
Value level_mask_bit(Value source) {
  const Value levels = bit_field(source, PERF_MEM_LVL_SHIFT + 3, 11);
  return levels & (0 - levels);
}

Decoded decode_hit(Value source) {
  const Value hit_and_miss = flags_at(source, PERF_MEM_LVL_SHIFT, 2);
  return {hit_and_miss & 1, nonzero(hit_and_miss)};
}

Decoded decode_level(Value source) {
  const Value from_mask = (kLevelOfMaskBit >> (floor_log2(level_mask_bit(source)) * 4)) & 15;
  const Value level = choose(has_level_number(source), level_number(source), from_mask);
  const Decoded hit = decode_hit(source);
  return {level | ((hit.available ^ hit.value) * 16),
          has_level_number(source) | nonzero(level_mask_bit(source))};
}

Decoded decode_remote(Value source) {
  const Value from_mask = nonzero(level_mask_bit(source) & kRemoteMaskBits);
  const Value remote =
      bit_field(source, PERF_MEM_REMOTE_SHIFT, 1) | (from_mask & (has_level_number(source) ^ 1));
  return {remote, remote | decode_level(source).available};
}

Decoded decode_operation(Value source) {
  return highest_flag(flags_at(source, PERF_MEM_OP_SHIFT, 4));
}

// Drivers combine flags; they are put in the order of kSnoops, so that the most telling one wins.
Decoded decode_snoop(Value source) {
  const auto flag = [&](uint64_t mask) { return nonzero(source & (mask << PERF_MEM_SNOOP_SHIFT)); };
  return highest_flag(
      flag(PERF_MEM_SNOOP_NONE) | flag(PERF_MEM_SNOOP_MISS) << 1 | flag(PERF_MEM_SNOOP_HIT) << 2 |
      bit_field(source, PERF_MEM_SNOOPX_SHIFT, 2) << 3 | flag(PERF_MEM_SNOOP_HITM) << 5);
}

Decoded decode_tlb(Value source) { return highest_flag(flags_at(source, PERF_MEM_TLB_SHIFT, 2)); }

// "Not locked" has no flag, so a source that is 0 as a whole says nothing.
Decoded decode_locked(Value source) {
  const Value locked = flags_at(source, PERF_MEM_LOCK_SHIFT, 1);
  return {locked, locked | (nonzero(source) & (bit_field(source, PERF_MEM_LOCK_SHIFT, 1) ^ 1))};
}

Decoded decode_blocked(Value source) {
  const Value blockers = flags_at(source, PERF_MEM_BLK_SHIFT, 2);
  return {blockers, nonzero(blockers)};
}

Decoded decode_hops(Value source) {
  const Value hops = bit_field(source, PERF_MEM_HOPS_SHIFT, 3);
  return {hops - PERF_MEM_HOPS_0, nonzero(hops)};
}

constexpr DataSourceField kDataSourceFields[] = {
    {"mem.op", decode_operation, kOperations},
    {"mem.level", decode_level, kLevels},
    {"mem.hit", decode_hit},
    {"mem.remote", decode_remote},
    {"mem.hops", decode_hops},
    {"mem.snoop", decode_snoop, kSnoops},
    {"mem.tlb", decode_tlb, kTlbOutcomes},
    {"mem.locked", decode_locked},
    {"mem.blocked", decode_blocked, kBlockers},
};

}  // namespace

std::span<const DataSourceField> data_source_fields() { return kDataSourceFields; }

}  // namespace bpfsamp::query
