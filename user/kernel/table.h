#pragma once

#include <span>

#include "bpfsamp/records.h"

namespace bpfsamp::kernel {

// What one scratch has counted, in memory that programs write to.
struct Table {
  uint32_t scratch = 0;  // As in its records.
  const scratch_counts* counts = nullptr;
  std::span<slot> slots;
  std::span<const hist_sums> hists;  // Empty without a histogram.
  std::span<uint8_t> change_marks;   // Programs set them, and the reader clears them.
};

}  // namespace bpfsamp::kernel
