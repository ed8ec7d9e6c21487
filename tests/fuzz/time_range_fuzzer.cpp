#include <cstdint>
#include <cstdlib>

#include "report/time_range.h"

// `from` and `to` come over HTTP. A range that is accepted lies within what was recorded.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using bpfsamp::report::TimeRange;
  constexpr TimeRange kRecorded{1'700'000'000'000'000'000, 1'700'200'000'000'000'000};
  const auto range = parse_time_range({reinterpret_cast<const char*>(data), size}, kRecorded);
  if (range && (range->from_ns < kRecorded.from_ns || range->from_ns >= range->to_ns ||
                range->to_ns > kRecorded.to_ns))
    std::abort();
  return 0;
}
