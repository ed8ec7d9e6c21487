#pragma once

#include <cstdint>
#include <string>

#include "binary/elf_file.h"
#include "unwind/cfi_row.h"

namespace bpfsamp::unwind {

// A library's entry point is never run.
[[nodiscard]] bool is_program(const binary::ElfFile& elf);

// Code of arm64 or POWER that no table describes: the stubs that linkers and C libraries add, which
// are known by their instructions, and functions that may keep frame pointers.
class BareCode {
 public:
  // Covers some addresses from `start`, within the gap between two tables' entries.
  BareCode(const binary::ElfFile& elf, bool is_loader, uint64_t gap_start, uint64_t gap_end,
           uint64_t start);

  [[nodiscard]] bool covers(uint64_t address) const { return start_ <= address && address < end_; }
  [[nodiscard]] CfiSpan at(uint64_t address) const;

 private:
  enum class Shape : uint8_t {
    kUnknown,
    kFramed,
    kEntered,  // Nothing pushed yet.
    kPushedTwo,
    kFramedLeaf,  // The return address is still in the link register.
    kReleased,    // No frame, but the return address is in its slot in the caller's.
    kSignalReturn,
    kRoot,
  };

  [[nodiscard]] bool has(uint64_t address, std::string_view bytes) const;
  [[nodiscard]] Shape shape_at(uint64_t address) const;
  [[nodiscard]] Shape arm64_shape(uint64_t address) const;
  [[nodiscard]] Shape power_shape(uint64_t address) const;

  uint64_t start_;
  uint64_t end_;
  uint64_t gap_start_;
  uint64_t gap_end_;
  uint64_t bytes_start_ = 0;
  std::string bytes_;  // The code here, and a stretch before it.
  uint64_t entry_ = 0;
  uint64_t entry_size_ = 0;
  std::vector<binary::Section> stub_sections_;
};

}  // namespace bpfsamp::unwind
