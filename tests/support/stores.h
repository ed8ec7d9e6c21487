#pragma once

#include <map>
#include <string>
#include <vector>

#include "profile/time_axis.h"
#include "store/writer.h"
#include "support/profiles.h"
#include "support/results.h"

// Stores with known content.
namespace bpfsamp::test {

inline constexpr uint64_t kOneSecondNs = 1'000'000'000;
inline constexpr uint64_t kOneMinuteNs = 60 * kOneSecondNs;
inline constexpr uint64_t kOneHourNs = 60 * kOneMinuteNs;
inline constexpr uint64_t kOneDayNs = 24 * kOneHourNs;
inline constexpr uint64_t kMidnightNs = 1'700'006'400'000'000'000;  // 2023-11-15 00:00 UTC
inline constexpr store::Limits kNoLimits{std::chrono::days(36'500), UINT64_MAX};

// A window as serve has them, with all its samples in the middle.
inline profile::Profile known_window(uint64_t start_ns, uint64_t duration_ns,
                                     const std::vector<KnownRow>& rows,
                                     const std::vector<std::string>& keys = {"container", "stack"},
                                     const std::string& event = "page-faults") {
  profile::Profile window = known_profile(keys, rows, event);
  window.scope = "the whole machine";
  window.runs = 0;
  window.start_unix_ns = start_ns;
  window.duration_ns = duration_ns;
  window.slice_ns = profile::slice_length_for(duration_ns, kOneSecondNs);
  const uint64_t middle_ns = (start_ns + (duration_ns / 2)) / window.slice_ns * window.slice_ns;
  for (profile::Row& row : window.events[0].rows)
    row.slices = {{middle_ns, row.samples, row.total}};
  return window;
}

// Merges and deletes all that is due.
inline void settle(store::Writer& writer, store::Now now, store::Limits limits = kNoLimits) {
  for (bool has_merged = true; has_merged; must(writer.prune(limits, now)))
    has_merged = must(writer.merge_next(now));
}

// As a daemon does at the end of the window.
inline void store_window(store::Writer& writer, const profile::Profile& window,
                         const std::string& query = "", store::Limits limits = kNoLimits) {
  must(writer.open());
  must(writer.append(store::StoredFile::encode(window, query)));
  settle(writer, {window.start_unix_ns + window.duration_ns}, limits);
}

// By the name of the innermost frame.
using SamplesByLeaf = std::map<std::string, uint64_t>;
inline SamplesByLeaf samples_by_leaf(const profile::Profile& profile, size_t event = 0) {
  SamplesByLeaf samples;
  for (const profile::Row& row : profile.events.at(event).rows) {
    if (!row.stack.empty())
      samples[profile.strings[profile.frames[row.stack.back()].function]] += row.samples;
  }
  return samples;
}

}  // namespace bpfsamp::test
