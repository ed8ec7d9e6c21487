#include "formats/slices.h"

#include <algorithm>

#include "formats/readers.h"
#include "profile/time_axis.h"

namespace bpfsamp::formats {

using profile::Slice;

PackedSlices pack_slices(const profile::Profile& profile, const profile::Row& row) {
  PackedSlices packed;
  if (row.slices.empty()) return packed;
  uint64_t next_ns = first_slice_ns(profile);
  for (const Slice& slice : row.slices) {
    if (slice.start_ns < next_ns) packed.samples.push_back(0);
    if (slice.start_ns > next_ns)
      packed.samples.push_back(
          -static_cast<int64_t>((slice.start_ns - next_ns) / profile.slice_ns));
    packed.samples.push_back(static_cast<int64_t>(slice.samples));
    if (!row.hist.buckets.empty()) packed.buckets.push_back(slice.bucket);
    next_ns = slice.start_ns + profile.slice_ns;
  }
  if (row.slices.size() == 1) return packed;
  std::vector<Slice> in_proportion = row.slices;
  share_total(in_proportion, row.total, &Slice::samples);
  if (in_proportion != row.slices) {
    for (const Slice& slice : row.slices) packed.totals.push_back(slice.total);
  }
  return packed;
}

void unpack_slices(const profile::Profile& description, const PackedSlices& packed,
                   profile::Row& row) {
  if (description.slice_ns == 0) return;
  const auto damaged = [] {
    return Unreadable("the slices of a row do not fit its samples or the duration",
                      "after changing rows, also delete \"slice_ns\"");
  };
  const uint64_t first_ns = first_slice_ns(description);
  const uint64_t slices = (description.duration_ns / description.slice_ns) + 2;
  uint64_t next = 0;
  uint64_t samples = 0;
  for (const int64_t number : packed.samples) {
    if (number <= 0) {
      next = number == 0 ? next - 1 : next - number;
      continue;
    }
    if (next >= slices) throw damaged();
    row.slices.push_back(
        {first_ns + (next++ * description.slice_ns), static_cast<uint64_t>(number)});
    samples += number;
  }
  for (const size_t size : {packed.totals.size(), packed.buckets.size()}) {
    if (size != 0 && size != row.slices.size()) throw damaged();
  }
  uint64_t total = 0;
  for (size_t i = 0; i < packed.totals.size(); ++i) total += row.slices[i].total = packed.totals[i];
  for (size_t i = 0; i < packed.buckets.size(); ++i)
    row.slices[i].bucket = static_cast<int32_t>(packed.buckets[i]);
  if (samples != row.samples || (!packed.totals.empty() && total != row.total)) throw damaged();
  if (packed.totals.empty()) share_total(row.slices, row.total, &Slice::samples);
}

}  // namespace bpfsamp::formats
