#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/heading.h"
#include "formats/sink.h"
#include "profile/code_listing.h"
#include "render/grid.h"

namespace bpfsamp::render {

// What a report is asked, beyond the samples that it is given.
struct ReportView {
  enum class Kind { kSummary, kFlat, kTree, kCallers, kAnnotation };

  Kind kind = Kind::kSummary;
  std::string function;  // A pattern, for the last two.
  // The length of a list, whatever the room and however light its rows.
  std::optional<size_t> rows;
  bool in_shares = false;  // Of a comparison.
  std::vector<profile::CodeListing> listings;
};

inline const ReportView kDefaultView;

// The room that a table has. The default is a file's: everything, in full.
struct Layout {
  size_t width = kAnyWidth;
  size_t rows = SIZE_MAX;    // In each list.
  bool styled = false;       // Bold and colour, as escape sequences.
  size_t height = SIZE_MAX;  // Of the summary.
  const ReportView* view = &kDefaultView;

  // Whether rows that say nothing are left out.
  [[nodiscard]] bool is_brief() const { return rows != SIZE_MAX && !view->rows; }
  [[nodiscard]] static Layout of_stdout();
};

// Prints the parts of a text report within a layout.
class TablePrinter {
 public:
  enum class Style { kPlain, kStrong, kFaint, kWarning };

  TablePrinter(const Layout& layout, formats::Sink& sink) : layout_(layout), sink_(sink) {}

  void blank_line() { line("", Style::kPlain); }
  [[nodiscard]] size_t lines() const { return lines_; }
  void text(std::string_view text, Style style = Style::kPlain);
  void heading(const std::vector<formats::HeadingLine>& lines);
  void grid(const Grid& grid);
  // Says that `count` of `noun` were not shown. `weight` may be empty.
  void left_out(size_t count, std::string_view noun, std::string_view weight = {});

 private:
  void line(std::string_view text, Style style);

  Layout layout_;
  formats::Sink& sink_;
  size_t lines_ = 0;
};

}  // namespace bpfsamp::render
