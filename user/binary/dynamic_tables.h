#pragma once

#include <functional>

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
  FileRange gnu_hash;

  [[nodiscard]] static DynamicTables of(const ElfFile& elf);
};

// The loader's index of the symbols that a file exports.
class GnuHash {
 public:
  GnuHash(const FileRange& table, uint64_t word_size);

  // The first symbol of the chain for a hash.
  [[nodiscard]] uint64_t first_of(uint32_t hash) const;
  // Gives each symbol's index and, but for the lowest bit, its hash.
  void for_each_in_chain(uint64_t first,
                         const std::function<void(uint64_t, uint32_t)>& visit) const;
  // The table does not tell it. The last symbol ends the chain of the highest bucket.
  [[nodiscard]] uint64_t symbol_count() const;

 private:
  uint32_t first_symbol_;
  FileRange buckets_;
  FileRange chains_;
};

}  // namespace bpfsamp::binary
