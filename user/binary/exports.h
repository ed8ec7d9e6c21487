#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "binary/dynamic_tables.h"

namespace bpfsamp::binary {

// The symbols that a 64-bit file defines for the loader. Borrows the file's descriptor.
class Exports {
 public:
  explicit Exports(const ElfFile& elf)
      : tables_(elf.is_64_bit() ? DynamicTables::of(elf) : DynamicTables{}) {}

  // It takes a few small reads, if the file has the GNU table of hashes.
  [[nodiscard]] std::optional<Elf64_Sym> find(const char* name) const;
  // Gives what follows the prefix in the name of each that has it.
  void for_each(std::string_view prefix,
                const std::function<void(std::string_view, const Elf64_Sym&)>& visit) const;

 private:
  DynamicTables tables_;
};

}  // namespace bpfsamp::binary
