#pragma once

#include <cstdint>

#include "store/retention.h"

namespace bpfsamp::serve {

// Notices when Unix time is set. A clock that leaps ahead by mistake must not expire the history,
// so for a day ages count as if it had not.
class ClockWatch {
 public:
  // Gives the size of a jump since the last call, or 0. `boot_ns` must go on during a suspend.
  int64_t observe(uint64_t unix_ns, uint64_t boot_ns) {
    constexpr int64_t kSmallestJumpNs = 2'000'000'000;
    constexpr uint64_t kDoubtNs = 86'400'000'000'000;
    const auto drift = static_cast<int64_t>((unix_ns - unix_ns_) - (boot_ns - boot_ns_));
    const int64_t jump = boot_ns_ != 0 && std::abs(drift) >= kSmallestJumpNs ? drift : 0;
    if (jump != 0) jumped_ns_ = boot_ns;
    lead_ns_ = boot_ns - jumped_ns_ < kDoubtNs ? lead_ns_ + jump : 0;
    unix_ns_ = unix_ns;
    boot_ns_ = boot_ns;
    return jump;
  }

  [[nodiscard]] store::Now now() const {
    return {unix_ns_, unix_ns_ - std::max<int64_t>(lead_ns_, 0)};
  }

 private:
  uint64_t unix_ns_ = 0;
  uint64_t boot_ns_ = 0;
  uint64_t jumped_ns_ = 0;
  int64_t lead_ns_ = 0;
};

}  // namespace bpfsamp::serve
