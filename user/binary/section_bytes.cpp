#include "binary/section_bytes.h"

#include <zlib.h>
#include <zstd.h>

#include <fmt/core.h>

namespace bpfsamp::binary {
namespace {

constexpr uint32_t kZstdCompression = 2;  // ELFCOMPRESS_ZSTD, which glibc 2.36 lacks.

bool inflate_into(std::string& bytes, uint32_t method, std::string_view packed) {
  if (method == kZstdCompression) {
    return ZSTD_decompress(bytes.data(), bytes.size(), packed.data(), packed.size()) ==
           bytes.size();
  }
  uLongf size = bytes.size();
  return method == ELFCOMPRESS_ZLIB &&
         uncompress(reinterpret_cast<Bytef*>(bytes.data()), &size,
                    reinterpret_cast<const Bytef*>(packed.data()), packed.size()) == Z_OK &&
         size == bytes.size();
}

}  // namespace

Result<std::string> section_bytes(const ElfFile& elf, const Section& section, uint64_t limit) {
  std::string stored = TRY(elf.read(section.header.sh_offset, section.header.sh_size, limit));
  const std::optional<Compression> compression = elf.compression(section);
  if (!compression) return stored;
  if (compression->inflated_size > limit) {
    return failure(fmt::format("its {} exceeds {} bytes", section.name, limit));
  }
  std::string bytes(compression->inflated_size, '\0');
  if (!inflate_into(bytes, compression->method,
                    std::string_view(stored).substr(compression->header_size))) {
    return failure(fmt::format("its {} cannot be inflated", section.name));
  }
  return bytes;
}

}  // namespace bpfsamp::binary
