#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/heading.h"
#include "formats/sink.h"
#include "render/grid.h"

namespace bpfsamp::render {

// The room that a table has. The default is a file's: everything, in full.
struct Layout {
  size_t width = kAnyWidth;
  size_t rows = SIZE_MAX;  // In each list.
  bool styled = false;     // Bold and colour, as escape sequences.

  [[nodiscard]] static Layout of_stdout();
};

// Prints the parts of a text report within a layout.
class TablePrinter {
 public:
  enum class Style { kPlain, kStrong, kFaint, kWarning };

  TablePrinter(const Layout& layout, formats::Sink& sink) : layout_(layout), sink_(sink) {}

  void blank_line() { sink_ << '\n'; }
  void text(std::string_view text, Style style = Style::kPlain);
  void heading(const std::vector<formats::HeadingLine>& lines);
  void grid(const Grid& grid);
  // Says that `count` of `noun` were not shown. `weight` may be empty.
  void left_out(size_t count, std::string_view noun, std::string_view weight = {});

 private:
  void line(std::string_view text, Style style);

  Layout layout_;
  formats::Sink& sink_;
};

}  // namespace bpfsamp::render
