#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "binary/code_file.h"
#include "binary/dwarf_units.h"
#include "datatypes/access.h"

namespace bpfsamp::datatypes {

// Tells which type and field the instructions of one x86-64 file access. It analyses a function
// when first asked about it. For one thread at a time.
class AccessFinder {
 public:
  // Borrows the descriptor of `elf`. `units` were opened for types.
  AccessFinder(const binary::ElfFile& elf, std::unique_ptr<binary::DwarfUnits> units);
  ~AccessFinder();

  // The address is an instruction's first byte, or its last after a trap. Nothing more is read
  // once memory() is beyond the limit.
  [[nodiscard]] Access find(const binary::CodeFile& file, uint64_t address, size_t memory_limit);
  [[nodiscard]] size_t memory() const;
  // Why answers have been missing since the last call; or empty.
  [[nodiscard]] std::string take_problem();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bpfsamp::datatypes
