#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "binary/code_file.h"
#include "binary/elf_file.h"

namespace bpfsamp::binary {

// Where calls of a function arrive.
struct EntryPoint {
  std::string symbol;              // Mangled, without its version.
  std::string name;                // As a report shows it.
  std::optional<uint64_t> offset;  // In the file. Empty if no executable segment holds it.
  bool is_indirect = false;        // An IFUNC: the code only picks an implementation.
};

// Demangling all symbols of a large program takes a second.
enum class Naming { kSymbolsOnly, kDemangled };

// One for each symbol of code, aliases included, in the file, its debug file and its MiniDebugInfo.
// With Naming::kDemangled, PLT stubs too. `elf` is the content of `file`.
[[nodiscard]] std::vector<EntryPoint> entry_points(const CodeFile& file, const ElfFile& elf,
                                                   Naming naming);

}  // namespace bpfsamp::binary
