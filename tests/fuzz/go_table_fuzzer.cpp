#include "binary/go_table.h"
#include "damaged_elf.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace bpfsamp::binary;
  const bpfsamp::test::DamagedElf damaged("samples/go", data, size);
  const auto elf = ElfFile::open(damaged.file->fd.get());
  const auto table = elf ? GoTable::read(*elf) : std::nullopt;
  if (!table) return 0;
  for (const uint64_t offset : damaged.offsets) {
    const uint64_t address = elf->layout().address_of(offset).value_or(offset);
    if (table->frames_from(address).empty() || table->frames(address).size() > kMaxInlineDepth + 1)
      std::abort();
    if (const auto symbol = table->find(address))
      std::ignore = table->past_stack_check(symbol->start);
  }
  return 0;
}
