#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace bpfsamp {

[[nodiscard]] std::string_view trim(std::string_view text);
[[nodiscard]] std::string lower_case(std::string_view text);
// Trimmed parts, without the empty ones.
[[nodiscard]] std::vector<std::string_view> split(std::string_view text, char separator);

// Decimal, or hexadecimal after 0x or 0X. Empty unless all of `text` is a number that fits.
[[nodiscard]] std::optional<uint64_t> parse_number(std::string_view text);
[[nodiscard]] std::optional<uint64_t> parse_digits(std::string_view text, int base);

// Shell patterns: * ? and [set]. A * also matches slashes.
[[nodiscard]] bool glob_matches(std::string_view pattern, std::string_view text);

// The candidate that `name` most likely misspells, ignoring case; empty if none is close.
[[nodiscard]] std::string nearest_name(std::string_view name,
                                       const std::vector<std::string>& candidates);

// Replaces bytes that are not UTF-8 with U+FFFD.
[[nodiscard]] std::string valid_utf8(std::string_view text);
// Valid UTF-8 with control characters spelled as \xNN, so that a terminal shows it as text.
[[nodiscard]] std::string printable(std::string_view text);

}  // namespace bpfsamp
