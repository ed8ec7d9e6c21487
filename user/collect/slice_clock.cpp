#include "collect/slice_clock.h"

#include <algorithm>
#include <numeric>
#include <utility>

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

// After a delay or a stop nothing tells when the samples came, so they are spread evenly.
void SliceClock::date(uint64_t samples, uint64_t weight, std::vector<profile::Slice>& slices) {
  using Wide = unsigned __int128;
  constexpr uint32_t kGoldenStep = 0x9e3779b9;  // Single samples must not all land in one place.
  if (slice_ns_ == 0 || samples == 0) return;
  const auto add = [&slices](uint64_t from_ns, uint64_t to_ns, uint64_t count, uint64_t total) {
    if (slices.empty() || slices.back().start_ns < from_ns || slices.back().start_ns > to_ns)
      slices.push_back({std::midpoint(from_ns, to_ns)});
    slices.back().samples += count;
    slices.back().total += total;
  };
  if (observed_ns_ < due_ns_ + (slice_ns_ / 10)) return add(begun_ns_, due_ns_, samples, weight);

  const uint64_t span_ns = observed_ns_ - begun_ns_;
  const Wide rounding = Wide{phase_ += kGoldenStep} * span_ns >> 32;
  const uint64_t step_ns = profile::slice_length_for(span_ns, slice_ns_);
  uint64_t placed = 0;
  for (uint64_t from_ns = begun_ns_, to_ns = due_ns_; placed < samples;
       from_ns = std::exchange(to_ns, std::min(to_ns + step_ns, observed_ns_))) {
    const uint64_t due = ((Wide{samples} * (to_ns - begun_ns_)) + rounding) / span_ns;
    const uint64_t total = (Wide{weight} * due / samples) - (Wide{weight} * placed / samples);
    if (due > placed) add(from_ns, to_ns, due - placed, total);
    placed = due;
  }
}

}  // namespace bpfsamp::collect
