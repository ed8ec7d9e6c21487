#include "base/time.h"

#include <ctime>

#include <absl/time/time.h>
#include <fmt/core.h>

#include "base/text.h"

namespace bpfsamp {
namespace {

template <typename Clock>
uint64_t clock_ns() {
  return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
}

}  // namespace

uint64_t monotonic_ns() { return clock_ns<std::chrono::steady_clock>(); }

uint64_t unix_ns() { return clock_ns<std::chrono::system_clock>(); }

double thread_cpu_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + (static_cast<double>(now.tv_nsec) / 1e9);
}

Result<std::chrono::nanoseconds> parse_duration(std::string_view text) {
  std::string spelled = lower_case(trim(text));
  std::erase(spelled, ' ');
  if (spelled.find_first_not_of("0123456789.") == std::string::npos) spelled += 's';
  // Abseil has no days, so they are read as hours.
  const size_t days_end = spelled.find('d') + 1;
  const std::string days = days_end == 0 ? "0" : spelled.substr(0, days_end - 1) + 'h';
  const std::string rest = days_end == spelled.size() ? "0" : spelled.substr(days_end);
  absl::Duration duration;
  absl::Duration hours;
  const bool is_valid = spelled.find_first_not_of("0123456789.") + 1 >= days_end &&
                        absl::ParseDuration(days, &hours) && absl::ParseDuration(rest, &duration);
  duration += 24 * hours;
  if (!is_valid || duration <= absl::ZeroDuration() || duration > absl::Hours(24 * 365 * 100)) {
    return mistake(fmt::format("'{}' is not a duration above zero", text),
                   "write one such as 10s, 250ms, 5m or 1h");
  }
  return absl::ToChronoNanoseconds(duration);
}

}  // namespace bpfsamp
