// What says where a breakpoint goes: a refusal has a cause.
#include "damaged_elf.h"
#include "events/returns.h"
#include "events/usdt.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace bpfsamp;
  const test::DamagedElf elf("samples/c", data, size);
  const auto probes = events::read_static_probes(elf.file->path);
  if (!probes && probes.error().cause.empty()) std::abort();
  const auto returns = events::find_returns(elf.file->path, std::span(elf.offsets).first(1));
  if (!returns && returns.error().cause.empty()) std::abort();
  return 0;
}
