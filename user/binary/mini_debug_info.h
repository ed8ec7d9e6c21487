#pragma once

#include "base/result.h"
#include "binary/elf_file.h"

namespace bpfsamp::binary {

// Inflates a .gnu_debugdata section: a small ELF file with the symbols that .dynsym lacks.
// The result lives in memory, and size() tells how much.
[[nodiscard]] Result<ElfFile> open_mini_debug_info(const ElfFile& elf, const Section& section);

}  // namespace bpfsamp::binary
