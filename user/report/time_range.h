#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "base/result.h"

namespace bpfsamp::report {

// In Unix time. It excludes its end.
struct TimeRange {
  uint64_t from_ns = 0;
  uint64_t to_ns = UINT64_MAX;

  [[nodiscard]] TimeRange joined(TimeRange other) const {
    return {std::min(from_ns, other.from_ns), std::max(to_ns, other.to_ns)};
  }
};

// Joined with any range, it gives that range.
inline constexpr TimeRange kNoTime{UINT64_MAX, 0};

// "A..B", of offsets from the start of `recorded` or, with a minus, from its end; of clock times,
// on the last day on which they meet it; or of ISO 8601 or Unix times. Times without a zone are
// local. A range that misses `recorded` is a mistake, whose message calls it `name`.
[[nodiscard]] Result<TimeRange> parse_time_range(std::string_view text, TimeRange recorded,
                                                 std::string_view name = "--time");

}  // namespace bpfsamp::report
