#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "report/time_range.h"
#include "store/listing.h"

// From the files of stores to one result.
namespace bpfsamp::report {

// From the first start to the last end.
[[nodiscard]] TimeRange span_of(const store::Listing& listing);
// The end of what was written last. Other files end later if the clock went back.
[[nodiscard]] uint64_t last_written_ns(const store::Listing& listing);

// What the range `text` is read against. Offsets from the end count from what was written last.
[[nodiscard]] TimeRange recorded_for(std::string_view text, const store::Listing& listing);

struct StoreQuestion {
  TimeRange range;
  size_t rows = SIZE_MAX;  // In each event, beyond which light stacks are resampled.
  // May be empty. Several threads call it at once, each for one file.
  std::function<profile::Profile(profile::Profile)> select;
  // The result spans only the time from its first sample to its last.
  bool trims_time = false;
  // Whether to go on without a file that cannot be read. The result then has a note.
  std::function<bool(const store::StoredFile&, const Error&)> may_skip;
};

// Opens only the files that the range needs. Events that must not be added up, those of two queries
// or with another --weight or --hist, get different names.
[[nodiscard]] Result<profile::Profile> sum_stored(const store::Listing& listing,
                                                  const StoreQuestion& question);

}  // namespace bpfsamp::report
