#pragma once

#include <cstdint>
#include <string>

#include "base/result.h"
#include "binary/elf_file.h"

namespace bpfsamp::binary {

// The content of a section, inflated if zlib or zstd has compressed it. Fails beyond `limit` bytes.
[[nodiscard]] Result<std::string> section_bytes(const ElfFile& elf, const Section& section,
                                                uint64_t limit);

}  // namespace bpfsamp::binary
