#pragma once

#include <string>

#include "base/result.h"

namespace bpfsamp {

// The secret in a file, without the white space around it. Never empty, and fit for an HTTP header.
[[nodiscard]] Result<std::string> read_token(const std::string& path);

}  // namespace bpfsamp
