// Symbols, stubs, DWARF's lines and types: every offset gets an answer.
#include "damaged_elf.h"
#include "symbols/symbolizer.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace bpfsamp::symbols;
  const bpfsamp::test::DamagedElf elf("samples/c", data, size);
  Symbolizer symbolizer(Detail::kFull);
  for (const Question question : {Question::kFrames, Question::kSymoff, Question::kVariable}) {
    if (symbolizer.names(elf.file, question, elf.offsets).ends.size() != elf.offsets.size())
      std::abort();
  }
  if (symbolizer.names(elf.file, Question::kAccess, elf.offsets).accesses.size() !=
      elf.offsets.size())
    std::abort();
  return 0;
}
