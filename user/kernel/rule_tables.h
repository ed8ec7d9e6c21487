#pragma once

#include <atomic>
#include <span>

#include <absl/container/flat_hash_map.h>

#include "kernel/maps.h"
#include "unwind/chunk_rules.h"

namespace bpfsamp::kernel {

// Writes the kernel's tables of unwind rules. All files share one budget: beyond it, the oldest
// segment goes, and whatever of it is still needed misses and is taught again.
class RuleTables {
 public:
  static constexpr size_t kBudgetBytes = size_t{24} << 20;

  enum class Taught : uint8_t { kNot, kWithoutCostly, kWholly };

  // `directory` must outlive it.
  explicit RuleTables(std::span<cache_set, CHUNK_SETS> directory,
                      size_t budget_bytes = kBudgetBytes);

  // Before the first program that walks stacks is loaded. Gives the descriptor of the segments.
  [[nodiscard]] Result<int> open();
  // Makes the first segment now, so that the first miss need not wait for it.
  [[nodiscard]] Status reserve();

  [[nodiscard]] Taught taught(uint64_t code) const;
  // `code` is where the first chunk begins. Chunks that are taught as well already are skipped.
  [[nodiscard]] Status teach(uint64_t code, const unwind::ChunkRules& compiled, Taught how);

  // So that the chunk can be taught anew. The kernel keeps its rules until then.
  void forget(uint64_t code) { taught_.erase(chunk_tag(code)); }
  [[nodiscard]] uint64_t dropped_segments() const { return dropped_segments_; }
  // Thread-safe.
  [[nodiscard]] size_t bytes() const { return live_segments_ * SEGMENT_BYTES; }

 private:
  [[nodiscard]] Status begin_segment();
  void drop_oldest_segment();
  // False if the segment has no room, unless it is empty.
  [[nodiscard]] bool write_chunk(uint64_t code, std::span<const rule_row> rows,
                                 std::span<const unwind_rule> rules);
  [[nodiscard]] uint16_t number_of(const unwind_rule& rule);

  std::span<cache_set, CHUNK_SETS> directory_;
  const size_t max_segments_;
  MapOfMaps segments_;
  absl::flat_hash_map<uint64_t, Taught> taught_;  // By tag.
  uint64_t dropped_segments_ = 0;
  std::atomic<size_t> live_segments_ = 0;

  // Only the latest segment is written to, and so mapped.
  MappedArray latest_;
  size_t used_bytes_ = 0;
  absl::flat_hash_map<unwind::RuleIdentity, uint16_t> numbers_;
  std::vector<uint16_t> renumbered_;  // For the rules being taught; 0 if not yet looked up.
};

}  // namespace bpfsamp::kernel
