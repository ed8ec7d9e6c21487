#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "symbols/elf_file.h"
#include "symbols/file_range.h"

namespace bpfsamp::symbols {

// Where functions start and end according to .eh_frame_hdr, which stripping leaves alone.
// The table stays in the file; memory holds one entry of every 64.
class FunctionBounds {
 public:
  explicit FunctionBounds(const ElfFile& elf);

  // The start of the function around an address.
  [[nodiscard]] std::optional<uint64_t> start_of(uint64_t address) const;
  [[nodiscard]] size_t memory() const { return block_starts_.capacity() * sizeof(int32_t); }

 private:
  // Both count from `base_`.
  struct Row {
    int32_t start;
    int32_t description;
  };
  static constexpr size_t kBlockRows = 64;

  FileRange file_;
  LoadLayout layout_;
  FileRange rows_;
  uint64_t base_ = 0;
  std::vector<int32_t> block_starts_;
};

}  // namespace bpfsamp::symbols
