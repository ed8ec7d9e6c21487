#include <cstdint>
#include <cstdlib>

#include "../runtimes/any_memory.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (!bpfsamp::test::read_any_memory({reinterpret_cast<const char*>(data), size}).is_bounded())
    std::abort();
  return 0;
}
