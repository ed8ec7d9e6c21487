#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "profile/profile.h"

namespace bpfsamp::formats {

// Reads what write_json wrote, or any tool's pprof or folded stacks, compressed or not. The content
// tells which.
[[nodiscard]] Result<profile::Profile> parse_saved_result(std::string_view bytes);
// "-" is stdin.
[[nodiscard]] Result<profile::Profile> load_saved_result(const std::string& path);

}  // namespace bpfsamp::formats
