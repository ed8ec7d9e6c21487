#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "binary/code_file.h"

namespace bpfsamp::host {

struct CodeMapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t code = 0;  // The code address of `start`.
  std::shared_ptr<const binary::CodeFile> file;
};

// The executable mappings of a process at one time.
struct AddressSpace {
  std::vector<CodeMapping> mappings;  // Ascending and disjoint.

  [[nodiscard]] const CodeMapping* find(uint64_t address) const;
};

}  // namespace bpfsamp::host
