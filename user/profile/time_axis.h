#pragma once

#include <cstdint>
#include <vector>

#include "profile/profile.h"

// Slices begin at multiples of their length in Unix time, and each length divides all longer ones.
// So results of any lengths and any hosts add up exactly.
namespace bpfsamp::profile {

inline constexpr uint64_t kMostSlices = 1200;
// Of all rows together, beyond one for each. They get longer to stay below it.
inline constexpr size_t kMostRowSlices = 1 << 20;

// The shortest of the lengths that is at least `ns`: 10, 50, 100 or 500 ms, 1, 5, 10 or 30 s...
[[nodiscard]] uint64_t slice_length_from(uint64_t ns);
// The shortest, from `wanted_ns` up, that keeps a duration within kMostSlices.
[[nodiscard]] uint64_t slice_length_for(uint64_t duration_ns, uint64_t wanted_ns);

// Rounds their starts down to a multiple of `slice_ns`, sorts them, and adds up the equal ones.
void join_slices(std::vector<Slice>& slices, uint64_t slice_ns);

// For slices that hold any time within them, and totals that were not scaled as their row's were.
// `shift_ns` makes Unix time of that time. It may wrap around.
void set_time_axis(Profile& profile, uint64_t slice_ns, uint64_t shift_ns);

// The start of the first slice of a profile that has a time axis.
[[nodiscard]] uint64_t first_slice_ns(const Profile& profile);

// The time that the total of a slice stands for. Most samples take none, and stand at the start of
// their slice. A wait or a call is counted where it ends, and may have begun many slices earlier.
class SliceSpan {
 public:
  SliceSpan(const Profile& profile, const EventProfile& event, const Row& row, const Slice& slice);

  [[nodiscard]] static bool can_be_long(const EventProfile& event);
  [[nodiscard]] uint64_t from_ns() const { return from_ns_; }
  [[nodiscard]] uint64_t to_ns() const { return to_ns_; }
  // The part of the total that lies before a time.
  [[nodiscard]] uint64_t total_before(uint64_t time_ns) const;

 private:
  uint64_t total_;
  uint64_t from_ns_;
  uint64_t to_ns_;
};

// The one slice of each bucket that a row has if all of it falls at one time.
[[nodiscard]] std::vector<Slice> slices_at(const Row& row, uint64_t time_ns);

// Scales the slices' totals so that they add up to `total`.
void share_total(std::vector<Slice>& slices, uint64_t total, uint64_t Slice::* in_proportion_to);

}  // namespace bpfsamp::profile
