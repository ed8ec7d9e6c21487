#pragma once

#include <cstdint>

#include "binary/code_file.h"

namespace bpfsamp::binary {

// A stretch of a process's memory that holds code.
struct CodeMapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t code = 0;  // The code address of `start`.
  CodeFilePtr file;
  bool is_copy = false;  // The memory is anonymous, and holds the same as the file.

  [[nodiscard]] bool holds(uint64_t address) const { return address - start < end - start; }
  [[nodiscard]] uint64_t code_of(uint64_t address) const { return code + (address - start); }
};

}  // namespace bpfsamp::binary
