// The input is also the stack. Rules cover their chunk, and walks keep to their limit.
#include "bpfsamp/code_address.h"
#include "damaged_elf.h"
#include "unwind/unwinder.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace bpfsamp;
  constexpr uint64_t kStack = 1ULL << 40;
  constexpr size_t kMaxFrames = 16;
  const test::DamagedElf elf("samples/c", data, size);
  unwind::Unwinder unwinder;
  const unwind::ChunkRules compiled = unwinder.rules(elf.file, 0, 1, size % 4 == 0);
  if (std::ranges::count(compiled.rows, 0, &rule_row::offset) != 1) std::abort();
  const binary::CodeMapping mapping{0, 1 << 20, code_in_file(elf.file->id, 0), elf.file};
  const auto find = [&mapping](uint64_t address) {
    return mapping.holds(address) ? &mapping : nullptr;
  };
  for (const uint64_t offset : elf.offsets) {
    const unwind::Start start{.pc = offset,
                              .sp = kStack,
                              .fp = kStack + 16,
                              .copy_address = kStack,
                              .copy = std::as_bytes(std::span(data, size))};
    if (unwinder.finish(find, start, kMaxFrames).frames.size() > kMaxFrames) std::abort();
  }
  return 0;
}
