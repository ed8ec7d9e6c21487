#pragma once

#include <cstdint>
#include <vector>

#include "profile/profile.h"

namespace bpfsamp::formats {

// The slices of a row as both saved formats have them.
struct PackedSlices {
  // The samples of one slice after another, from the profile's first. -N moves on by N slices
  // without any. 0 stays in the same slice, for another bucket.
  std::vector<int64_t> samples;
  // One for each count in `samples`. Empty if they are in proportion to those.
  std::vector<uint64_t> totals;
  std::vector<int64_t> buckets;  // Likewise. Empty if the row has no histogram.
};

[[nodiscard]] PackedSlices pack_slices(const profile::Profile& profile, const profile::Row& row);
// For a row that has all else, of a profile with that description. Throws Unreadable.
void unpack_slices(const profile::Profile& description, const PackedSlices& packed,
                   profile::Row& row);

}  // namespace bpfsamp::formats
