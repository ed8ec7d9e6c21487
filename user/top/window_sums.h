#pragma once

#include <deque>

#include "metrics/selection.h"
#include "profile/builder.h"
#include "profile/profile.h"

namespace bpfsamp::top {

// The last few windows of samples, and the sum of all.
class WindowSums {
 public:
  static constexpr size_t kRecentWindows = 5;

  explicit WindowSums(size_t max_keys, metrics::Selection metrics = {})
      : all_(max_keys), metrics_(std::move(metrics)) {}

  void add(profile::Profile window);
  [[nodiscard]] profile::Profile recent() const;
  [[nodiscard]] profile::Profile since_start() const { return with_metrics(all_.snapshot()); }
  // Since the start, in all events.
  [[nodiscard]] uint64_t lost() const { return lost_; }

 private:
  [[nodiscard]] profile::Profile with_metrics(profile::Profile profile) const;

  std::deque<profile::Profile> windows_;
  profile::Builder all_;
  metrics::Selection metrics_;
  uint64_t lost_ = 0;
};

}  // namespace bpfsamp::top
