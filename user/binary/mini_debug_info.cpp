#include "binary/mini_debug_info.h"

#include <lzma.h>
#include <sys/mman.h>

#include <memory>

#include "base/files.h"

namespace bpfsamp::binary {

Result<ElfFile> open_mini_debug_info(const ElfFile& elf, const Section& section) {
  constexpr uint64_t kMaxPackedBytes = 8 * kMiB;
  constexpr uint64_t kMaxInflatedBytes = 32 * kMiB;
  constexpr uint64_t kMaxDecoderBytes = 72 * kMiB;  // xz -9. Only what is inflated gets touched.
  const std::string packed =
      TRY(elf.read(section.header.sh_offset, section.header.sh_size, kMaxPackedBytes));
  Fd inflated(memfd_create("mini-debug-info", MFD_CLOEXEC));
  if (!inflated.valid()) return system_failure("cannot inflate its MiniDebugInfo");

  lzma_stream stream = LZMA_STREAM_INIT;
  const std::unique_ptr<lzma_stream, void (*)(lzma_stream*)> end(&stream, lzma_end);
  lzma_ret state = lzma_stream_decoder(&stream, kMaxDecoderBytes, 0);
  stream.next_in = reinterpret_cast<const uint8_t*>(packed.data());
  stream.avail_in = packed.size();
  std::string piece(size_t{64} << 10, '\0');
  while (state == LZMA_OK && stream.total_out <= kMaxInflatedBytes) {
    stream.next_out = reinterpret_cast<uint8_t*>(piece.data());
    stream.avail_out = piece.size();
    state = lzma_code(&stream, LZMA_FINISH);
    TRY(write_all(inflated.get(), {piece.data(), piece.size() - stream.avail_out},
                  "MiniDebugInfo"));
  }
  if (state != LZMA_STREAM_END) return failure("its MiniDebugInfo is corrupt or exceeds 32 MiB");
  return ElfFile::adopt(std::move(inflated));
}

}  // namespace bpfsamp::binary
