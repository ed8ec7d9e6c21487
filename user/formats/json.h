#pragma once

#include <string>
#include <string_view>

#include "formats/sink.h"
#include "profile/profile.h"

namespace bpfsamp::formats {

inline constexpr uint64_t kJsonVersion = 1;

void write_json(const profile::Profile& profile, Sink& sink);
// With further top-level members, each followed by a comma.
void write_json_with(const profile::Profile& profile, std::string_view members, Sink& sink);
[[nodiscard]] std::string to_json(const profile::Profile& profile);

// Parts of that format, for the formats that embed them.
// A string literal that is also safe inside an HTML script element if `for_html`.
[[nodiscard]] std::string json_string(std::string_view text, bool for_html = false);
void write_json_histogram(const profile::Histogram& hist, bool is_float, Sink& sink);

}  // namespace bpfsamp::formats
