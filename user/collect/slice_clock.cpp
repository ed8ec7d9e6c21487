#include "collect/slice_clock.h"

#include <algorithm>

#include "base/time.h"
#include "profile/time_axis.h"

namespace bpfsamp::collect {

void SliceClock::begin(uint64_t now_ns) {
  constexpr uint64_t kFineNs = 50'000'000;
  constexpr uint64_t kFineForNs = 3'000'000'000;
  if (!is_on()) return;
  if (slice_ns_ == 0) first_ns_ = now_ns;
  const uint64_t age_ns = grows_ ? now_ns - first_ns_ : 0;
  const uint64_t usual_ns = age_ns < kFineForNs ? kFineNs : 2 * kFineNs;
  slice_ns_ = profile::slice_length_for(age_ns, wanted_ns_ == kAutomatic ? usual_ns : wanted_ns_);
  begun_ns_ = observed_ns_ = now_ns;
  due_ns_ = now_ns + slice_ns_ - ((unix_ns() - (monotonic_ns() - now_ns)) % slice_ns_);
}

// After a stop or a long delay nothing tells when the samples came, so they are spread evenly.
void SliceClock::date(uint64_t samples, uint64_t weight, std::vector<profile::Slice>& slices) {
  constexpr uint32_t kGoldenStep = 0x9e3779b9;  // Single samples must not all land in one place.
  if (slice_ns_ == 0 || samples == 0) return;
  const uint64_t span_ns = observed_ns_ - begun_ns_;
  const uint64_t covered = (span_ns + (slice_ns_ / 2)) / slice_ns_;
  if (covered <= 1) {
    const uint64_t time_ns = std::min(begun_ns_ + (span_ns / 2), (begun_ns_ / 2) + (due_ns_ / 2));
    if (slices.empty() || slices.back().start_ns < begun_ns_) slices.push_back({time_ns});
    slices.back().samples += samples;
    slices.back().total += weight;
    return;
  }
  const double phase = (phase_ += kGoldenStep) / 0x1p32;
  const uint64_t parts = std::min({covered, samples, profile::kMostSlices});
  for (uint64_t left = parts; left > 0; --left) {
    const double place = (static_cast<double>(parts - left) + phase) / static_cast<double>(parts);
    slices.push_back({begun_ns_ + static_cast<uint64_t>(place * static_cast<double>(span_ns)),
                      samples / left, weight / left});
    samples -= samples / left;
    weight -= weight / left;
  }
}

}  // namespace bpfsamp::collect
