#pragma once

#include <cstdint>
#include <random>

namespace bpfsamp {

// For hashes, so that no profiled program can aim at collisions.
[[nodiscard]] inline uint64_t random_seed() {
  std::random_device entropy;
  return uint64_t{entropy()} << 32 | entropy();
}

}  // namespace bpfsamp
