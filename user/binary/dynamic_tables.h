#pragma once

#include "binary/elf_file.h"
#include "binary/file_range.h"

namespace bpfsamp::binary {

// What the loader reads of a file: by its section headers or, without those, by PT_DYNAMIC.
// A table that the file lacks is empty.
struct DynamicTables {
  FileRange symbols;  // May lack imports at its end, if the file exports nothing.
  FileRange symbols_and_beyond;
  FileRange names;
  FileRange relocations;  // Both with addends.
  FileRange plt_relocations;

  [[nodiscard]] static DynamicTables of(const ElfFile& elf);
};

}  // namespace bpfsamp::binary
