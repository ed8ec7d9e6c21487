#pragma once

#include <cstdint>
#include <vector>

#include "profile/profile.h"

namespace bpfsamp::collect {

// Says when the kernel's counts are due to be read for the time axis, and dates what was read.
// The programs know nothing of it. Times are monotonic.
class SliceClock {
 public:
  // Slices of 50 ms at first, and of 100 ms after a few seconds.
  static constexpr uint64_t kAutomatic = 1;

  // With 0 there is no time axis. Slices grow beyond `wanted_ns` if `grows` and they get too many.
  explicit SliceClock(uint64_t wanted_ns = 0, bool grows = true)
      : wanted_ns_(wanted_ns), grows_(grows) {}

  // Begins a slice.
  void begin(uint64_t now_ns);
  // The counts that are dated from now on arose between begin() and this moment.
  void observe(uint64_t now_ns) { observed_ns_ = now_ns; }
  void date(uint64_t samples, uint64_t weight, std::vector<profile::Slice>& slices);

  [[nodiscard]] bool is_on() const { return wanted_ns_ != 0; }
  [[nodiscard]] uint64_t due_ns() const { return due_ns_; }
  [[nodiscard]] uint64_t slice_ns() const { return slice_ns_; }

 private:
  uint64_t wanted_ns_;
  bool grows_;
  uint64_t first_ns_ = 0;
  uint64_t begun_ns_ = 0;
  uint64_t observed_ns_ = 0;
  uint64_t slice_ns_ = 0;
  uint64_t due_ns_ = UINT64_MAX;
  uint32_t phase_ = 0;
};

}  // namespace bpfsamp::collect
