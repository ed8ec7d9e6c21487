#pragma once

#include <cstdint>
#include <vector>

#include "profile/profile.h"

namespace bpfsamp::store {

// A span of Unix time, of which `gaps_ns` were not sampled.
struct Coverage {
  uint64_t from_ns = 0;
  uint64_t to_ns = 0;
  uint64_t gaps_ns = 0;

  [[nodiscard]] static Coverage of(const profile::Profile& profile);
  // `parts` is not empty. Where they overlap, a time counts as sampled if any part has it.
  [[nodiscard]] static Coverage join(std::vector<Coverage> parts);
  // The gaps are taken to be spread evenly.
  [[nodiscard]] Coverage within(uint64_t start_ns, uint64_t end_ns) const;
  void describe(profile::Profile& profile) const;
};

}  // namespace bpfsamp::store
