#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "profile/noise.h"
#include "profile/profile.h"

namespace bpfsamp::formats {

// "1,234,567"
[[nodiscard]] std::string grouped(uint64_t number);
// "1 row", "1,200 rows"
[[nodiscard]] std::string counted(uint64_t number, std::string_view noun);
// "12.5%". A part above nothing and below the whole is never shown as either.
[[nodiscard]] std::string percent(uint64_t part, uint64_t whole);
// A sum of periods: "3.20 s" for nanoseconds, "1.5 MiB" for bytes, else the number.
[[nodiscard]] std::string amount(uint64_t total, std::string_view unit);
// The same of a mean, which may be negative or a fraction.
[[nodiscard]] std::string mean_amount(double value, std::string_view unit);
// "+12.5%"
[[nodiscard]] std::string relative_change(const profile::Change& change);

// The value of a key, for people. An argument that is too small for an address is a size or a
// descriptor, and so decimal.
[[nodiscard]] std::string key_text(std::string_view key, const std::string& value);

// A metric's value, to three digits or to its units, without its unit unless that is "%".
[[nodiscard]] std::string metric_value(const profile::Metric& metric,
                                       const profile::Metric::Value& value);

// Whether it is an integer of a size that sums of 64-bit values can reach.
[[nodiscard]] bool is_whole(long double value);
// All digits of such an integer.
[[nodiscard]] std::string whole_number(long double value);
// A value of a histogram, for people.
[[nodiscard]] std::string hist_value(long double value, bool is_float);
// A duration has its unit.
[[nodiscard]] std::string hist_value(long double value, const profile::EventProfile& event);

struct Statistic {
  std::string_view name;
  long double value;
};
// min, p50, p90, p99 and max.
[[nodiscard]] std::array<Statistic, 5> statistics(const profile::Histogram& hist, bool is_float);

}  // namespace bpfsamp::formats
