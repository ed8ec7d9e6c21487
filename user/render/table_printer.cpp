#include "render/table_printer.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "formats/numbers.h"

namespace bpfsamp::render {

Layout Layout::of_stdout() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0) return {.rows = 50, .height = 30};
  const char* terminal = std::getenv("TERM");
  const char* no_color = std::getenv("NO_COLOR");
  return {.width = size.ws_col == 0 ? size_t{80} : size.ws_col,
          .rows = 20,
          .styled = terminal != nullptr && std::string_view(terminal) != "dumb" &&
                    (no_color == nullptr || *no_color == '\0'),
          .height = std::clamp<size_t>(size.ws_row, 24, 40) - 1};
}

void TablePrinter::line(std::string_view text, Style style) {
  constexpr std::string_view kSequences[] = {"", "\033[1m", "\033[2m", "\033[33m"};
  ++lines_;
  if (layout_.styled && style != Style::kPlain) {
    sink_ << kSequences[static_cast<int>(style)] << text << "\033[0m\n";
  } else {
    sink_ << text << '\n';
  }
}

void TablePrinter::text(std::string_view text, Style style) {
  for (const std::string& part : wrap(text, layout_.width)) line(part, style);
}

void TablePrinter::heading(const std::vector<formats::HeadingLine>& lines) {
  Style usual = Style::kStrong;
  for (const formats::HeadingLine& each : lines) {
    text(each.text, each.is_warning ? Style::kWarning : usual);
    usual = Style::kPlain;
  }
}

void TablePrinter::grid(const Grid& grid) {
  blank_line();
  Style style = Style::kStrong;
  // A pipe has no width, but whoever reads it has no use for a thousand bytes of template.
  constexpr size_t kLongestInPipe = 120;
  for (const std::string& each :
       grid.lines(layout_.width, layout_.is_brief() ? kLongestInPipe : kAnyWidth)) {
    line(each, std::exchange(style, Style::kPlain));
  }
}

void TablePrinter::left_out(size_t count, std::string_view noun, std::string_view weight) {
  if (count == 0) return;
  text(fmt::format("… {}{}; -o FILE.txt lists all",
                   formats::counted(count, fmt::format("more {}", noun)),
                   weight.empty() ? "" : fmt::format(" with {}", weight)),
       Style::kFaint);
}

}  // namespace bpfsamp::render
