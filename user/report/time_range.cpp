#include "report/time_range.h"

#include <algorithm>
#include <optional>

#include <absl/strings/ascii.h>
#include <absl/time/time.h>
#include <fmt/core.h>

#include "base/text.h"
#include "base/time.h"

namespace bpfsamp::report {
namespace {

constexpr char kTimeAdvice[] =
    "write it like 2s..2.5s, -10m.., 03:10..03:15 or 2026-05-01T03:10Z..";

absl::Time at(uint64_t unix_ns) {
  return absl::FromUnixNanos(static_cast<int64_t>(std::min<uint64_t>(unix_ns, INT64_MAX)));
}

std::optional<absl::Time> parse_date(std::string text) {
  absl::AsciiStrToUpper(&text);
  if (text.ends_with("UTC")) text.replace(text.size() - 3, 3, "Z");
  if (const size_t middle = text.find('T'); middle != text.npos) text[middle] = ' ';
  for (const char* clock : {"", " %H:%M", " %H:%M:%E*S"}) {
    for (const char* zone : {"", " %Ez"}) {
      absl::Time time;
      if (absl::ParseTime(fmt::format("%Y-%m-%d{}{}", clock, zone), text, absl::LocalTimeZone(),
                          &time, nullptr))
        return time;
    }
  }
  return std::nullopt;
}

bool is_clock_time(std::string_view text) { return text.find(':') <= 2; }

// `day` is that of a clock time.
Result<absl::Time> parse_end(std::string_view name, std::string_view text, TimeRange recorded,
                             absl::CivilDay day) {
  // Unix time has ten digits in seconds and 13 in milliseconds. As an offset it would be decades.
  if (const auto number = parse_digits(text, 10);
      number && (text.size() == 10 || text.size() == 13))
    return absl::FromUnixMillis(static_cast<int64_t>(*number) * (text.size() == 10 ? 1000 : 1));
  if (is_clock_time(text) || text.find('-', 1) != text.npos) {
    const std::string date = is_clock_time(text) ? absl::FormatCivilTime(day) + ' ' : "";
    if (const std::optional<absl::Time> time = parse_date(date + std::string(text))) return *time;
    return mistake(fmt::format("{}: '{}' is not a time", name, text), kTimeAdvice);
  }
  const bool is_from_end = text.starts_with('-');
  const std::string_view size = text.substr(is_from_end || text.starts_with('+') ? 1 : 0);
  const bool is_zero = size.starts_with('0') && size.find_first_not_of("0. nums") == size.npos;
  const Result<std::chrono::nanoseconds> offset =
      is_zero ? std::chrono::nanoseconds() : parse_duration(size);
  if (!offset)
    return mistake(fmt::format("{}: '{}' is neither an offset nor a time", name, text),
                   kTimeAdvice);
  return is_from_end ? at(recorded.to_ns) - absl::FromChrono(*offset)
                     : at(recorded.from_ns) + absl::FromChrono(*offset);
}

std::string local_time(absl::Time time) {
  return absl::FormatTime("%F %H:%M:%E3S %Z", time, absl::LocalTimeZone());
}

}  // namespace

Result<TimeRange> parse_time_range(std::string_view text, TimeRange recorded,
                                   std::string_view name) {
  const size_t dots = text.find("..");
  if (dots == text.npos || text.find("...") != text.npos)
    return mistake(fmt::format("{} {} is not two ends with .. between them", name, text),
                   kTimeAdvice);
  const std::string_view first = trim(text.substr(0, dots));
  const std::string_view last = trim(text.substr(dots + 2));
  const absl::CivilDay last_day = absl::ToCivilDay(at(recorded.to_ns), absl::LocalTimeZone());
  // The zone of a clock time may be a day ahead of the local one.
  for (absl::CivilDay day = last_day + 1; day >= last_day - 2; --day) {
    const absl::Time from =
        first.empty() ? absl::InfinitePast() : TRY(parse_end(name, first, recorded, day));
    const absl::CivilDay end_day =
        first.empty() || is_clock_time(first) ? day : absl::ToCivilDay(from, absl::LocalTimeZone());
    absl::Time to =
        last.empty() ? absl::InfiniteFuture() : TRY(parse_end(name, last, recorded, end_day));
    if (is_clock_time(last) && to < from) to = TRY(parse_end(name, last, recorded, end_day + 1));
    // Alone, a clock time means its last occurrence unless that lies before the recording.
    if (first.empty() && is_clock_time(last) && to - absl::Hours(24) > at(recorded.from_ns) &&
        to > at(recorded.to_ns))
      continue;
    if (to <= from)
      return mistake(fmt::format("{} {} does not end after it starts", name, text), kTimeAdvice);
    if (from < at(recorded.to_ns) && to > at(recorded.from_ns)) {
      return TimeRange{
          static_cast<uint64_t>(absl::ToUnixNanos(std::max(from, at(recorded.from_ns)))),
          static_cast<uint64_t>(absl::ToUnixNanos(std::min(to, at(recorded.to_ns))))};
    }
  }
  return mistake(
      fmt::format("{} {} is outside the {} that were recorded, from {} to {}", name, text,
                  absl::FormatDuration(absl::Trunc(at(recorded.to_ns) - at(recorded.from_ns),
                                                   absl::Milliseconds(1))),
                  local_time(at(recorded.from_ns)), local_time(at(recorded.to_ns))),
      "choose a time within that; clock times are local unless they end in Z or UTC");
}

}  // namespace bpfsamp::report
