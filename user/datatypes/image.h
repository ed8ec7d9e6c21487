#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "binary/dynamic_tables.h"
#include "binary/elf_file.h"
#include "binary/plt_stubs.h"

namespace bpfsamp::datatypes {

// A program's bytes as the loader leaves them, by the linker's addresses. Borrows the descriptor.
class Image {
 public:
  explicit Image(const binary::ElfFile& elf);

  // Fewer where the file ends.
  [[nodiscard]] std::string bytes(uint64_t address, size_t size) const;
  // The address that a word holds, if it is in this file and the program cannot change it.
  [[nodiscard]] std::optional<uint64_t> fixed_pointer(uint64_t address);
  // The symbol behind a stub of the procedure linkage table; or empty.
  [[nodiscard]] std::string import_at(uint64_t address);
  // Whether a number in an instruction is an address, as it can be without position independence.
  [[nodiscard]] bool is_absolute_address(int64_t number) const {
    return number >= fixed_start_ && number < fixed_end_;
  }
  // How far below the thread pointer a program's own thread-local variables start.
  [[nodiscard]] int64_t thread_block_size() const { return thread_block_size_; }
  [[nodiscard]] size_t memory() const;

 private:
  struct Relocation {
    uint64_t address;
    uint64_t value;
  };

  void read_relocations();

  binary::FileRange content_;
  binary::LoadLayout layout_;
  binary::DynamicTables tables_;
  binary::PltStubs stubs_;
  std::vector<GElf_Phdr> read_only_;
  int64_t fixed_start_ = 0;
  int64_t fixed_end_ = 0;
  int64_t thread_block_size_ = 0;
  std::optional<std::vector<Relocation>> relocations_;  // By address.
};

}  // namespace bpfsamp::datatypes
