#include "profile/time_axis.h"

#include <algorithm>
#include <tuple>

namespace bpfsamp::profile {

uint64_t slice_length_from(uint64_t ns) {
  constexpr uint64_t kMilliseconds[] = {
      10,      50,      100,       500,       1000,      5000,       10'000,     30'000,    60'000,
      300'000, 600'000, 1'800'000, 3'600'000, 7'200'000, 21'600'000, 43'200'000, 86'400'000};
  uint64_t length = 0;
  for (const uint64_t milliseconds : kMilliseconds) {
    length = milliseconds * 1'000'000;
    if (length >= ns) return length;
  }
  while (length < ns && length <= UINT64_MAX / 2) length *= 2;
  return length;
}

uint64_t slice_length_for(uint64_t duration_ns, uint64_t wanted_ns) {
  return slice_length_from(std::max(wanted_ns, duration_ns / kMostSlices));
}

void join_slices(std::vector<Slice>& slices, uint64_t slice_ns) {
  const auto place = [](const Slice& slice) { return std::pair(slice.start_ns, slice.bucket); };
  for (Slice& slice : slices) slice.start_ns -= slice.start_ns % slice_ns;
  if (!std::ranges::is_sorted(slices, {}, place)) std::ranges::sort(slices, {}, place);
  size_t kept = 0;
  for (const Slice& slice : slices) {
    if (kept > 0 && place(slices[kept - 1]) == place(slice)) {
      slices[kept - 1].samples += slice.samples;
      slices[kept - 1].total += slice.total;
    } else {
      slices[kept++] = slice;
    }
  }
  slices.resize(kept);
}

void share_total(std::vector<Slice>& slices, uint64_t total, uint64_t Slice::* in_proportion_to) {
  uint64_t whole = 0;
  for (const Slice& slice : slices) whole += slice.*in_proportion_to;
  uint64_t passed = 0;
  uint64_t given = 0;
  for (Slice& slice : slices) {
    passed += slice.*in_proportion_to;
    const uint64_t due =
        passed == whole ? total : static_cast<unsigned __int128>(total) * passed / whole;
    slice.total = due - std::exchange(given, due);
  }
}

void set_time_axis(Profile& profile, uint64_t slice_ns, uint64_t shift_ns) {
  profile.slice_ns = slice_ns;
  const uint64_t last_ns = profile.start_unix_ns + std::max<uint64_t>(profile.duration_ns, 1) - 1;
  for (EventProfile& event : profile.events) {
    const bool was_scaled = event.samples.running_ns < event.samples.enabled_ns;
    for (Row& row : event.rows) {
      for (Slice& slice : row.slices)
        slice.start_ns = std::clamp(slice.start_ns + shift_ns, profile.start_unix_ns, last_ns);
      join_slices(row.slices, slice_ns);
      if (was_scaled) share_total(row.slices, row.total, &Slice::total);
    }
  }
}

uint64_t first_slice_ns(const Profile& profile) {
  return profile.start_unix_ns - (profile.start_unix_ns % profile.slice_ns);
}

SliceSpan::SliceSpan(const Profile& profile, const EventProfile& event, const Row& row,
                     const Slice& slice)
    : total_(slice.total), from_ns_(slice.start_ns), to_ns_(slice.start_ns + 1) {
  if (!can_be_long(event) || slice.start_ns <= profile.start_unix_ns) return;
  // One thread's samples follow each other, and those of several overlap.
  const uint64_t length_ns = slice.total / std::max<uint64_t>(event.period, 1) /
                             (row.tid != 0 ? 1 : std::max<uint64_t>(slice.samples, 1));
  if (length_ns <= profile.slice_ns + (profile.slice_ns / 4)) return;
  // Most that end in the last slice were cut off by the end of the recording.
  const uint64_t end_ns = profile.start_unix_ns + profile.duration_ns;
  to_ns_ = slice.start_ns + profile.slice_ns >= end_ns ? std::max(end_ns, to_ns_)
                                                       : slice.start_ns + (profile.slice_ns / 2);
  from_ns_ = to_ns_ - std::min(length_ns, to_ns_ - profile.start_unix_ns);
}

bool SliceSpan::can_be_long(const EventProfile& event) {
  return event.is_of_waits() || event.weight == "duration";
}

uint64_t SliceSpan::total_before(uint64_t time_ns) const {
  return static_cast<unsigned __int128>(total_) *
         (std::clamp(time_ns, from_ns_, to_ns_) - from_ns_) / (to_ns_ - from_ns_);
}

std::vector<Slice> slices_at(const Row& row, uint64_t time_ns) {
  std::vector<Slice> slices;
  const uint64_t with_value = row.hist.count();
  if (with_value < row.samples || with_value == 0)
    slices.push_back({time_ns, row.samples - with_value});
  for (const Histogram::Bucket& bucket : row.hist.buckets)
    slices.push_back({time_ns, bucket.count, 0, bucket.id});
  share_total(slices, row.total, &Slice::samples);
  return slices;
}

}  // namespace bpfsamp::profile
