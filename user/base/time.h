#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

#include "base/result.h"

namespace bpfsamp {

// CLOCK_MONOTONIC, the clock of BPF programs and of the mapping records.
[[nodiscard]] uint64_t monotonic_ns();
[[nodiscard]] uint64_t unix_ns();
// The CPU time that the calling thread has used.
[[nodiscard]] double thread_cpu_seconds();

// "10" (seconds), "1.5s", "250ms", "2m", "1h30m". Must be above zero.
[[nodiscard]] Result<std::chrono::nanoseconds> parse_duration(std::string_view text);

}  // namespace bpfsamp
