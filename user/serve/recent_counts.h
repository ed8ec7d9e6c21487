#pragma once

#include "profile/builder.h"

namespace bpfsamp::serve {

// The sum of the last 30 to 60 seconds, which metrics are evaluated over.
class RecentCounts {
 public:
  explicit RecentCounts(size_t max_keys) : max_keys_(max_keys), newer_(max_keys) {}

  void add(const profile::Profile& window) {
    constexpr uint64_t kHalfNs = 30'000'000'000;
    if (newer_ns_ >= kHalfNs) {
      older_ = std::exchange(newer_, profile::Builder(max_keys_)).finish();
      newer_ns_ = 0;
    }
    newer_.merge(window);
    newer_ns_ += window.duration_ns;
  }

  [[nodiscard]] profile::Profile sum() const {
    profile::Builder both;
    both.merge(older_);
    both.merge(newer_.snapshot());
    return std::move(both).finish();
  }

 private:
  size_t max_keys_;
  profile::Profile older_;
  profile::Builder newer_;
  uint64_t newer_ns_ = 0;
};

}  // namespace bpfsamp::serve
