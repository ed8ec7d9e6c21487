#pragma once

#include <stdexcept>
#include <string_view>

#include "base/files.h"
#include "profile/profile.h"

// The readers behind saved_result.h. They throw Unreadable, as the parsers under them throw.
namespace bpfsamp::formats {

inline constexpr size_t kLargestFile = 2048 * kMiB;
inline constexpr size_t kLargestUnpacked = 512 * kMiB;
inline constexpr size_t kDeepestNesting = 32;
inline constexpr size_t kMostValuesAtOnce = size_t{1} << 23;  // In a row, or outside all rows.
inline constexpr size_t kMostEvents = 1024;
inline constexpr size_t kMostKeys = 64;
inline constexpr size_t kMostRows = size_t{1} << 23;  // Also the most locations.
inline constexpr size_t kDeepestStack = size_t{1}
                                        << 18;  // Above what sampling can give, with inlined calls.
inline constexpr size_t kMostFrames = size_t{1} << 28;  // In all stacks together.

// what() continues "cannot read FILE: ".
struct Unreadable : std::runtime_error {
  explicit Unreadable(const std::string& cause, std::string fix = {})
      : std::runtime_error(cause), fix(std::move(fix)) {}
  std::string fix;
};

// The empty string, as the first of its table.
inline constexpr std::string_view kStartOfOurPprof{"\x32\0", 2};

inline constexpr char kNotOurs[] =
    "give a result that bpfsamp saved, a pprof profile or folded stacks";
inline constexpr char kCopyAgain[] = "copy or record it again";

inline void check_limit(size_t count, size_t limit, const char* what) {
  if (count <= limit) return;
  throw Unreadable("it has more than the limit of " + std::to_string(limit) + ' ' + what);
}

[[nodiscard]] profile::Profile read_json(std::string_view text);
[[nodiscard]] profile::Histogram read_json_histogram(std::string_view text);
[[nodiscard]] profile::Profile read_pprof(std::string_view bytes);
// One without the fields that bpfsamp adds.
[[nodiscard]] profile::Profile read_foreign_pprof(std::string_view bytes);
[[nodiscard]] profile::Profile read_folded(std::string_view text);

}  // namespace bpfsamp::formats
