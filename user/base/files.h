#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace bpfsamp {

inline constexpr size_t kMiB = size_t{1} << 20;

// Reads to the end, which also suits /proc and /sys. More than `limit` bytes is an error.
[[nodiscard]] Result<std::string> read_all(int fd, std::string_view name, size_t limit);
[[nodiscard]] Result<std::string> read_file(const std::string& path, size_t limit = 64 * kMiB);
// A one-value file of /proc or /sys, without the surrounding white space.
[[nodiscard]] Result<std::string> read_value(const std::string& path);
[[nodiscard]] Status write_all(int fd, std::string_view bytes, std::string_view name);
// Sorted names; empty if the directory cannot be read.
[[nodiscard]] std::vector<std::string> list_directory(const std::string& path);

}  // namespace bpfsamp
