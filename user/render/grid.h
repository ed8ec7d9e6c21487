#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

// Lays out text for a terminal. Widths are in its cells, and all text must be printable().
namespace bpfsamp::render {

inline constexpr size_t kAnyWidth = SIZE_MAX;

[[nodiscard]] size_t width_of(std::string_view text);
// Replaces the middle with an ellipsis, since both ends of a name tell it from others.
[[nodiscard]] std::string shorten(std::string_view text, size_t width);
// Breaks at spaces where it can.
[[nodiscard]] std::vector<std::string> wrap(std::string_view text, size_t width);

struct Grid {
  struct Column {
    std::string title;
    bool is_name = false;  // Names are flush left and may be shortened; numbers are neither.
  };

  std::vector<Column> columns;
  std::vector<std::vector<std::string>> rows;

  // The titles, then a line for each row.
  [[nodiscard]] std::vector<std::string> lines(size_t width) const;
};

}  // namespace bpfsamp::render
