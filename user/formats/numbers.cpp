#include "formats/numbers.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include <fmt/core.h>

#include "base/text.h"

namespace bpfsamp::formats {
namespace {

std::string group_digits(std::string digits) {
  const size_t sign = digits.starts_with('-') ? 1 : 0;
  for (size_t end = digits.size(); end > sign + 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

}  // namespace

std::string grouped(uint64_t number) { return group_digits(std::to_string(number)); }

std::string counted(uint64_t number, std::string_view noun) {
  return fmt::format("{} {}{}", grouped(number), noun, number == 1 ? "" : "s");
}

std::string percent(uint64_t part, uint64_t whole) {
  if (part == 0 || whole == 0) return "0.0%";
  const double share = 100.0 * static_cast<double>(part) / static_cast<double>(whole);
  if (share < 0.05) return "<0.1%";
  if (share >= 99.95 && part < whole) return ">99.9%";
  return fmt::format("{:.1f}%", share);
}

std::string amount(uint64_t total, std::string_view unit) {
  const auto size = static_cast<double>(total);
  if (unit == "bytes") {
    constexpr std::string_view kUnits[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (total < 10'000) return grouped(total) + " B";
    const int step = (static_cast<int>(std::bit_width(total)) - 1) / 10;
    return fmt::format("{:.1f} {}", std::ldexp(size, -10 * step), kUnits[step - 1]);
  }
  if (unit != profile::kNanoseconds) return grouped(total);
  if (size >= 1e9) return fmt::format("{:.2f} s", size / 1e9);
  if (size >= 1e6) return fmt::format("{:.1f} ms", size / 1e6);
  if (size >= 1e3) return fmt::format("{:.{}f} us", size / 1e3, size >= 1e5 ? 0 : 1);
  return fmt::format("{} ns", total);
}

std::string mean_amount(double value, std::string_view unit) {
  const double size = std::min(std::abs(value), 0x1p63);
  const bool is_fraction = unit == "count" && size < 100 && size != std::trunc(size);
  return (value < 0 ? "-" : "") + (is_fraction
                                       ? fmt::format("{:.2f}", size)
                                       : amount(static_cast<uint64_t>(std::round(size)), unit));
}

std::string relative_change(const profile::Change& change) {
  if (change.before == 0) return change.after == 0 ? "+0.0%" : "new";
  return fmt::format("{:+.1f}%", 100 * change.difference() / change.before);
}

std::string key_text(std::string_view key, const std::string& value) {
  if (!key.starts_with("arg") || !parse_digits(key.substr(3), 10)) return value;
  const std::optional<uint64_t> number = parse_number(value);
  return number && *number <= INT32_MAX ? std::to_string(*number) : value;
}

std::string metric_value(const profile::Metric& metric, const profile::Metric::Value& value) {
  if (!value.number) return value.has_too_few_samples ? "too few" : "-";
  const double size = std::abs(*value.number);
  if (metric.unit == "%") return fmt::format("{:.1f}%", *value.number);
  if (*value.number >= 1000 && size < 1e18) return grouped(std::llround(size));
  return size >= 1 && size < 1000 ? fmt::format("{:.2f}", *value.number)
                                  : fmt::format("{:#.3g}", *value.number);
}

bool is_whole(long double value) {
  return std::abs(value) < 0x1p128L && value == std::trunc(value);
}

std::string whole_number(long double value) {
  if (std::abs(value) < 0x1p63L) return std::to_string(static_cast<int64_t>(value));
  return fmt::format("{:.0f}", value);
}

std::string hist_value(long double value, bool is_float) {
  if (!is_float && is_whole(value)) return group_digits(whole_number(value));
  return fmt::format("{:.5g}", value);
}

std::string hist_value(long double value, const profile::EventProfile& event) {
  if (event.hist_unit == profile::kNanoseconds && std::isfinite(value))
    return mean_amount(static_cast<double>(value), event.hist_unit);
  return hist_value(value, event.hist_is_float);
}

std::array<Statistic, 5> statistics(const profile::Histogram& hist, bool is_float) {
  const auto percentile = [&](double percent) {
    const long double value = hist.percentile(percent);
    return is_float ? value : std::round(value);
  };
  return {{{"min", hist.min()},
           {"p50", percentile(50)},
           {"p90", percentile(90)},
           {"p99", percentile(99)},
           {"max", hist.max()}}};
}

}  // namespace bpfsamp::formats
