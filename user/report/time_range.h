#pragma once

#include <cstdint>
#include <string_view>

#include "base/result.h"

namespace bpfsamp::report {

// In Unix time. It excludes its end.
struct TimeRange {
  uint64_t from_ns = 0;
  uint64_t to_ns = UINT64_MAX;
};

// "A..B", of offsets from the start of `recorded` or, with a minus, from its end; of clock times,
// on the last day on which they meet it; or of ISO 8601 times. Times without a zone are local.
// A range that misses `recorded` is a mistake.
[[nodiscard]] Result<TimeRange> parse_time_range(std::string_view text, TimeRange recorded);

}  // namespace bpfsamp::report
