#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

// Lays out text for a terminal. Widths are in its cells, and all text must be printable().
namespace bpfsamp::render {

inline constexpr size_t kAnyWidth = SIZE_MAX;

[[nodiscard]] size_t width_of(std::string_view text);
// Replaces template arguments with ellipses, the deepest first, until the name fits or has none.
[[nodiscard]] std::string fold_templates(std::string_view name, size_t width);
// Then the middle too, since both ends of a name tell it from others.
[[nodiscard]] std::string shorten(std::string_view text, size_t width);
// Breaks at spaces where it can.
[[nodiscard]] std::vector<std::string> wrap(std::string_view text, size_t width);

struct Grid {
  struct Column {
    std::string title;
    bool is_name = false;   // Names are flush left and may be shortened; numbers are neither.
    bool is_code = false;   // A name that loses its end instead.
    bool is_minor = false;  // It is left out where names would have too little room.
  };

  std::vector<Column> columns;
  std::vector<std::vector<std::string>> rows;

  // The titles, then a line for each row.
  [[nodiscard]] std::vector<std::string> lines(size_t width, size_t folds_from = kAnyWidth) const;
};

}  // namespace bpfsamp::render
