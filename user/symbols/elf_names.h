#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "binary/elf_file.h"
#include "binary/go_table.h"
#include "binary/plt_stubs.h"
#include "binary/symbol_table.h"
#include "unwind/function_index.h"

namespace bpfsamp::symbols {

// The symbol tables of a program, from wherever it keeps them.
struct SymbolTables {
  // `debug` is its separate debug file, or null.
  SymbolTables(const binary::ElfFile& elf, const binary::ElfFile* debug,
               binary::SymbolTable::Content content);

  [[nodiscard]] std::optional<binary::Symbol> find(uint64_t address);
  [[nodiscard]] size_t memory() const;

  std::vector<binary::SymbolTable> tables;
  size_t inflated_bytes = 0;
  bool complete = false;  // Even local symbols are there.
  std::string problem;    // Why a table is missing.
};

// Names the functions of one ELF file, by the addresses that the linker gave.
// For one thread at a time. The descriptor of `elf` must outlive it.
class ElfNames {
 public:
  struct Function {
    std::string name;  // Demangled; empty if it has none.
    uint64_t start;    // The address itself if even that is unknown.
  };

  ElfNames(const binary::ElfFile& elf, const binary::ElfFile* debug, bool is_vdso);

  [[nodiscard]] Function function(uint64_t address);
  [[nodiscard]] const std::optional<binary::GoTable>& go() const { return go_; }
  [[nodiscard]] const std::string& problem() const { return symbols_.problem; }
  [[nodiscard]] size_t memory() const;

 private:
  void name_jump_targets(const binary::ElfFile& elf);
  [[nodiscard]] std::optional<Function> stub(uint64_t address);
  [[nodiscard]] std::optional<Function> signal_return(uint64_t address);

  binary::FileRange content_;
  binary::LoadLayout layout_;
  uint16_t machine_;
  SymbolTables symbols_;
  unwind::FunctionIndex functions_;
  binary::PltStubs stubs_;
  std::optional<binary::GoTable> go_;
  std::map<uint64_t, std::string> jump_targets_;
};

}  // namespace bpfsamp::symbols
