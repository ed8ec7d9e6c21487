#include "serve/history.h"

#include <utility>

#include "formats/pprof.h"
#include "formats/saved_result.h"

namespace bpfsamp::serve {

void History::add(const profile::Profile& window) {
  // A little short, so that four scrapes at 15 s always end one.
  constexpr uint64_t kMinuteNs = 59'000'000'000;
  constexpr size_t kMinutesKept = 5;
  current_.merge(window);
  current_ns_ += window.duration_ns;
  if (current_ns_ < kMinuteNs) return;
  current_ns_ = 0;
  if (minutes_.size() == kMinutesKept) minutes_.pop_back();
  const profile::Profile minute =
      std::exchange(current_, profile::Builder(rows_per_minute_)).finish();
  minutes_.emplace_front(formats::to_pprof(minute)).shrink_to_fit();
}

Result<profile::Profile> History::recent(uint64_t duration_ns) const {
  profile::Builder sum(2 * rows_per_minute_);
  sum.merge(current_.snapshot());
  uint64_t covered_ns = current_ns_;
  for (const std::string& packed : minutes_) {
    if (duration_ns != 0 && covered_ns >= duration_ns) break;
    const profile::Profile minute = TRY(formats::parse_saved_result(packed));
    sum.merge(minute);
    covered_ns += minute.duration_ns;
  }
  return std::move(sum).finish();
}

}  // namespace bpfsamp::serve
