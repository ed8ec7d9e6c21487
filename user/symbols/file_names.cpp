#include "symbols/file_names.h"

#include <fmt/core.h>

namespace bpfsamp::symbols {

std::string FileNames::nameless(const CodeFile& file, uint64_t offset) {
  return fmt::format("{}+{:#x}", file.path.substr(file.path.rfind('/') + 1), offset);
}

}  // namespace bpfsamp::symbols
