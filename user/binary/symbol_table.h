#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "base/result.h"
#include "binary/ada_units.h"
#include "binary/elf_file.h"
#include "binary/file_range.h"

namespace bpfsamp::binary {

struct Symbol {
  std::string name;  // Demangled.
  uint64_t start = 0;
  uint64_t end = 0;
  bool sized = true;  // If not, `end` is only where the next symbol or the section ends it.
};

// One symbol table as it lies in its file.
struct ElfSymbols {
  FileRange entries;
  FileRange names;
  bool is_64_bit = false;

  // `type` is SHT_SYMTAB or SHT_DYNSYM. A file without that table gives an empty one.
  [[nodiscard]] static Result<ElfSymbols> of(const ElfFile& elf, uint32_t type);

  // Calls `visit` with each Elf64_Sym or Elf32_Sym. False if the file ends first.
  template <typename Visit>
  bool for_each(Visit visit) const {
    return is_64_bit ? entries.for_each<Elf64_Sym>(visit) : entries.for_each<Elf32_Sym>(visit);
  }
};

// The loaded section that a symbol lies in or, in a file without sections, the segment.
struct SymbolHome {
  uint64_t bytes_left;
  bool is_code;
};
[[nodiscard]] std::optional<SymbolHome> home_of(const ElfFile& elf, uint16_t section,
                                                uint64_t address);

// A function, or a label of assembly code. `info` is its st_info.
[[nodiscard]] inline bool names_code(uint8_t info, bool lies_in_code) {
  const int type = GELF_ST_TYPE(info);
  return type == STT_FUNC || type == STT_GNU_IFUNC || (type == STT_NOTYPE && lies_in_code);
}

// Arm marks code and data with $x and $d; assemblers may keep their .L labels.
[[nodiscard]] bool is_assembler_mark(std::string_view name);

// The addresses of one ELF symbol table. Names stay in the file until they are asked for.
class SymbolTable {
 public:
  enum class Content {
    kFunctions,
    kStrongFunctions,  // Without weak symbols.
    kVariables,
  };

  // `type` is as for ElfSymbols.
  [[nodiscard]] static Result<SymbolTable> read(const ElfFile& elf, uint32_t type, Content content);

  // The innermost symbol around the address, by the best of its names.
  [[nodiscard]] std::optional<Symbol> find(uint64_t address);
  [[nodiscard]] std::vector<Symbol> all();
  // Of a symbol that the file defines or imports.
  [[nodiscard]] std::string demangle(std::string_view symbol) { return ada_.demangle(symbol); }
  [[nodiscard]] bool empty() const { return entries_.empty(); }
  [[nodiscard]] size_t memory() const { return entries_.capacity() * sizeof(Entry) + known_bytes_; }

 private:
  struct Entry {
    uint64_t start;
    uint32_t name;
    uint32_t size : 29;
    uint32_t sized : 1;
    uint32_t local : 1;
    uint32_t weak : 1;
  };

  template <typename ElfSymbol>
  void add(const ElfFile& elf, const ElfSymbol& symbol, Content content);
  void sort();
  void settle_labels();
  [[nodiscard]] const std::string& name_of(std::span<const Entry> aliases);
  [[nodiscard]] std::string best_name(std::span<const Entry> aliases) const;

  std::vector<Entry> entries_;  // By start; of those, the largest first.
  FileRange names_;
  AdaUnits ada_;
  absl::flat_hash_map<uint32_t, std::string> known_names_;  // By entry.
  size_t known_bytes_ = 0;
  std::shared_ptr<const Fd> owned_fd_;
};

}  // namespace bpfsamp::binary
