#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "binary/elf_file.h"

// Finds the tables of Go's runtime, wherever a linker has put them.
namespace bpfsamp::binary {

// The runtime's pcHeader. Its offsets count from its own start.
struct GoHeader {
  static constexpr uint32_t kGo118Magic = 0xfffffff0;
  static constexpr uint32_t kGo120Magic = 0xfffffff1;

  uint32_t magic;
  uint16_t zero;
  uint8_t instruction_size;
  uint8_t pointer_size;
  uint64_t functions;
  uint64_t files;
  uint64_t text;
  uint64_t names;
  uint64_t unit_files;
  uint64_t file_names;
  uint64_t value_tables;
  uint64_t records;
};

struct GoModule {
  GoHeader header;
  FileRange table;          // From the header on.
  uint64_t text = 0;        // The address that those of functions count from.
  FileRange function_data;  // Has the trees of inlined calls. May be empty.

  // Empty unless this is a 64-bit program of Go 1.18 or later.
  [[nodiscard]] static std::optional<GoModule> find(const ElfFile& elf);
};

// Of any version, with or without section headers.
[[nodiscard]] bool is_go_program(const ElfFile& elf);

}  // namespace bpfsamp::binary
