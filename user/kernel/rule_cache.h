#pragma once

#include <absl/container/flat_hash_map.h>

#include "bpfsamp/caches.h"
#include "unwind/unwinder.h"

namespace bpfsamp::kernel {

// Fills the kernel's cache of unwind rules.
class RuleCache {
 public:
  RuleCache(caches& kernel, unwind::Unwinder& unwinder) : kernel_(kernel), unwinder_(unwinder) {}

  [[nodiscard]] bool has(uint64_t code) const;
  // Caches the block that holds `code`. For a sampled instruction, `with_neighbours` also caches
  // those around it, where the next samples are likely to fall.
  void teach(const binary::CodeFile& file, uint64_t code, bool with_neighbours);

 private:
  void teach_block(const binary::CodeFile& file, uint64_t block);
  uint16_t index_of(const unwind_rule& rule);

  caches& kernel_;
  unwind::Unwinder& unwinder_;
  absl::flat_hash_map<std::tuple<uint32_t, int32_t, int16_t, int16_t, int16_t, uint16_t>, uint16_t>
      indexes_;
  uint32_t evictions_ = 0;
};

}  // namespace bpfsamp::kernel
