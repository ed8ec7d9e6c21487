#pragma once

#include <cstdint>
#include <optional>

#include "binary/elf_file.h"
#include "binary/frame_table.h"
#include "unwind/x86_bare_code.h"

namespace bpfsamp::unwind {

// Tells where functions start without any symbols: by the index of the unwind tables, or else by
// the instructions. It borrows the file's descriptor.
class FunctionIndex {
 public:
  explicit FunctionIndex(const binary::ElfFile& elf);

  // Quick.
  [[nodiscard]] std::optional<binary::FrameEntry> table_entry(uint64_t address);
  // Of the function that holds the address.
  [[nodiscard]] std::optional<uint64_t> start(uint64_t address);
  [[nodiscard]] size_t memory() const;

 private:
  std::optional<binary::FrameTable> table_;
  std::optional<X86BareCode> code_;
};

}  // namespace bpfsamp::unwind
