#pragma once

#include <algorithm>

#include "profile/profile.h"

// A store gives similar light rows one stack. They keep their samples, which then say less about a
// function than their number suggests. Two details of the accounting, which add up, tell how much.
namespace bpfsamp::profile {

inline constexpr char kResampledDetail[] = "resampled";  // The samples that took part.
// The ordered pairs of them that had different stacks, and now have one.
inline constexpr char kResampledPairsDetail[] = "resampled_pairs";

inline void note_resampling(Accounting& samples, uint64_t joined, double pairs) {
  // Those of earlier resamplings are mostly the same ones.
  samples.details[kResampledDetail] = std::max(samples.details[kResampledDetail], joined);
  samples.details[kResampledPairsDetail] += static_cast<uint64_t>(std::min(pairs, 0x1p60));
}

// For a part of the time, which has that share of the samples.
inline void narrow_resampling(Accounting& samples, double share) {
  for (auto& [name, count] : samples.details) {
    if (name != kResampledDetail && name != kResampledPairsDetail) continue;
    const double factor = name == kResampledDetail ? share : share * share;
    count = static_cast<uint64_t>(std::min(static_cast<double>(count) * factor, 0x1p60));
  }
}

// By how much the variance of a function's total is above that of its samples.
[[nodiscard]] inline double variance_factor(const Accounting& samples) {
  const auto count = [&samples](const char* name) {
    const auto detail = samples.details.find(name);
    return detail == samples.details.end() ? 0.0 : static_cast<double>(detail->second);
  };
  return 1 + (count(kResampledPairsDetail) / std::max(count(kResampledDetail), 1.0));
}

}  // namespace bpfsamp::profile
