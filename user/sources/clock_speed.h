#pragma once

#include <cstdint>

namespace bpfsamp::sources {

// The most cycles that the CPU runs in a second, or 0 if the kernel does not tell.
[[nodiscard]] uint64_t clock_speed(int cpu);

}  // namespace bpfsamp::sources
