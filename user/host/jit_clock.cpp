#include "host/jit_clock.h"

#include <algorithm>

#include "base/time.h"
#include "profile/raw_profile.h"

namespace bpfsamp::host {
namespace {

// A process that runs is met again within a second, when the rings are read.
constexpr uint64_t kJitIdleNs = 30'000'000'000;

}  // namespace

void JitClock::follow(pid_t pid) { met_ns_[pid] = monotonic_ns(); }

void JitClock::tick(const std::function<void(pid_t)>& renew_keys) {
  if (met_ns_.empty()) return;
  const uint64_t now = monotonic_ns();
  if (now < next_tick_ns_) return;
  next_tick_ns_ = profile::end_of_jit_tick(now) + 1;
  std::erase_if(met_ns_, [now](const auto& met) { return met.second + kJitIdleNs < now; });
  for (const auto& [pid, met_ns] : met_ns_) renew_keys(pid);
}

int JitClock::wait_milliseconds(int limit) const {
  if (met_ns_.empty()) return limit;
  const uint64_t left_ns = next_tick_ns_ - std::min(next_tick_ns_, monotonic_ns());
  return std::min(limit, static_cast<int>(left_ns / 1'000'000) + 1);
}

}  // namespace bpfsamp::host
