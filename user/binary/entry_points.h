#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "binary/elf_file.h"

namespace bpfsamp::binary {

// Where calls of a function arrive.
struct EntryPoint {
  std::string symbol;              // Mangled, without its version.
  std::optional<uint64_t> offset;  // In the file. Empty if no executable segment holds it.
  bool is_indirect = false;        // An IFUNC: the code only picks an implementation.
};

// One for each function symbol that the file defines, aliases included. A debug file needs the
// layout of its program.
[[nodiscard]] std::vector<EntryPoint> entry_points(const ElfFile& elf, const LoadLayout& layout);

}  // namespace bpfsamp::binary
