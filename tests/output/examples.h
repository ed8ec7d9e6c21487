#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "profile/profile.h"

namespace bpfsamp::test {

// Uses every field: two events, source lines, an inlined and a kernel frame, a histogram, losses.
// data/version1.* hold it, so it must not change.
[[nodiscard]] profile::Profile full_example();
// With awkward names, extreme numbers and any number of events, keys and rows.
[[nodiscard]] profile::Profile random_profile(uint64_t seed);
// Distinct stacks of 32 frames that share their outer ones, as real stacks do.
[[nodiscard]] profile::Profile large_profile(size_t rows);

[[nodiscard]] std::vector<std::string> lines_of(const std::string& text);

}  // namespace bpfsamp::test
