// Any bytes as x86 code: the analysis ends, and its spans cover them in order.
#include <cstdint>
#include <cstdlib>

#include "unwind/derived_cfi.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace bpfsamp::unwind;
  for (const bool is_32_bit : {false, true}) {
    const DerivedCfi cfi({0, {reinterpret_cast<const char*>(data), size}, is_32_bit});
    for (uint64_t at = 0; at < size;) {
      const CfiSpan span = cfi.at(at);
      const auto function = cfi.function_at(at);
      if (span.end <= at || simplify(span.row).kind > RULE_STOP ||
          (function && function->start > at))
        std::abort();
      at = span.end;
    }
  }
  return 0;
}
