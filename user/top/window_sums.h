#pragma once

#include <deque>

#include "profile/builder.h"
#include "profile/profile.h"

namespace bpfsamp::top {

// The last few windows of samples, and the sum of all.
class WindowSums {
 public:
  static constexpr size_t kRecentWindows = 5;

  explicit WindowSums(size_t max_keys) : all_(max_keys) {}

  void add(profile::Profile window);
  [[nodiscard]] profile::Profile recent() const;
  [[nodiscard]] profile::Profile since_start() const { return all_.snapshot(); }
  // Since the start, in all events.
  [[nodiscard]] uint64_t lost() const { return lost_; }

 private:
  std::deque<profile::Profile> windows_;
  profile::Builder all_;
  uint64_t lost_ = 0;
};

}  // namespace bpfsamp::top
