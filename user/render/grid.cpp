#include "render/grid.h"

#include <algorithm>
#include <clocale>
#include <cwchar>
#include <numeric>

#include <utf8cpp/utf8.h>

namespace bpfsamp::render {
namespace {

constexpr size_t kGap = 2;
constexpr size_t kNarrowestName = 6;
// Without a limit on the width, a longer name shifts the rest of its line but not every line.
constexpr size_t kWidestPadding = 72;

size_t cells_of(uint32_t code_point) {
  if (code_point < 0x300) return 1;
  static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t before = uselocale(kUtf8);
  const int cells = wcwidth(static_cast<wchar_t>(code_point));
  uselocale(before);
  return cells < 0 ? 1 : cells;
}

std::string_view head_of(std::string_view text, size_t width) {
  auto end = text.begin();
  size_t used = 0;
  for (auto next = end; next != text.end(); end = next) {
    used += cells_of(utf8::unchecked::next(next));
    if (used > width) break;
  }
  return {text.begin(), end};
}

std::string_view tail_of(std::string_view text, size_t width) {
  auto start = text.end();
  size_t used = 0;
  for (auto next = start; next != text.begin(); start = next) {
    used += cells_of(utf8::unchecked::prior(next));
    if (used > width) break;
  }
  return {start, text.end()};
}

std::vector<size_t> column_widths(const Grid& grid, size_t limit) {
  std::vector<size_t> widths;
  for (const Grid::Column& column : grid.columns) widths.push_back(width_of(column.title));
  for (const auto& row : grid.rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  for (size_t& width : widths) width = std::min(width, limit == kAnyWidth ? kWidestPadding : limit);
  const auto spare = [&](size_t i) {
    return grid.columns[i].is_name ? widths[i] - std::min(widths[i], kNarrowestName) : 0;
  };
  size_t used = std::accumulate(widths.begin(), widths.end(), kGap * (widths.size() - 1));
  for (; used > limit; --used) {
    size_t widest = 0;
    for (size_t i = 1; i < widths.size(); ++i) {
      if (spare(i) >= spare(widest)) widest = i;
    }
    if (spare(widest) == 0) break;
    --widths[widest];
  }
  return widths;
}

bool should_drop_minor_columns(const Grid& grid, size_t limit) {
  constexpr size_t kReadableName = 16;
  if (limit == kAnyWidth || std::ranges::none_of(grid.columns, &Grid::Column::is_minor))
    return false;
  size_t needed = 0;
  for (size_t i = 0; const size_t width : column_widths(grid, kAnyWidth))
    needed += kGap + (grid.columns[i++].is_name ? std::min(width, kReadableName) : width);
  return needed > limit + kGap;
}

Grid without_minor_columns(Grid grid) {
  for (auto i = std::ssize(grid.columns); i-- > 0;) {
    if (!grid.columns[i].is_minor) continue;
    grid.columns.erase(grid.columns.begin() + i);
    for (auto& cells : grid.rows) {
      if (i < std::ssize(cells)) cells.erase(cells.begin() + i);
    }
  }
  return grid;
}

}  // namespace

size_t width_of(std::string_view text) {
  size_t width = 0;
  for (auto next = text.begin(); next != text.end();)
    width += cells_of(utf8::unchecked::next(next));
  return width;
}

std::string fold_templates(std::string_view name, size_t width) {
  constexpr size_t kDeepestKept = 3;
  std::string folded(name);
  for (size_t kept = kDeepestKept + 1; kept-- > 0 && width_of(folded) > width;) {
    folded.clear();
    // Whether each is a list of arguments, unlike Rust's <T as Trait> and Python's f.<lambda>.
    std::vector<bool> open;
    size_t depth = 0;
    for (size_t i = 0; i < name.size(); ++i) {
      const std::string_view before = name.substr(0, i);
      if (name[i] == '>' && !open.empty() && !before.ends_with('-')) {
        if (open.back() && depth-- == kept + 1) folded += "…";
        open.pop_back();
      }
      if (depth <= kept) folded += name[i];
      if (name[i] == '<' && !before.ends_with("operator") && !before.ends_with("operator<")) {
        open.push_back(i > 0 && !before.ends_with('.'));
        depth += open.back() ? 1 : 0;
      }
    }
    if (!open.empty()) return std::string(name);
  }
  return folded;
}

std::string shorten(std::string_view name, size_t width) {
  if (width == kAnyWidth || width_of(name) <= width) return std::string(name);
  std::string text = fold_templates(name, width);
  if (width_of(text) <= width) return text;
  if (width == 0) return "";
  const size_t tail = (width - 1) * 2 / 5;
  return std::string(head_of(text, width - 1 - tail)).append("…").append(tail_of(text, tail));
}

std::vector<std::string> wrap(std::string_view text, size_t width) {
  std::vector<std::string> lines;
  do {
    std::string_view line = head_of(text, std::max<size_t>(width, 2));
    if (const size_t space = line.rfind(' ');
        line.size() < text.size() && text[line.size()] != ' ' && space != std::string_view::npos) {
      line = line.substr(0, space);
    }
    lines.emplace_back(line);
    text.remove_prefix(line.size());
    if (text.starts_with(' ')) text.remove_prefix(1);
  } while (!text.empty());
  return lines;
}

std::vector<std::string> Grid::lines(size_t width, size_t folds_from) const {
  if (folds_from != kAnyWidth) {
    Grid folded = *this;
    for (auto& cells : folded.rows) {
      for (size_t i = 0; i < cells.size(); ++i) {
        if (!columns[i].is_code) cells[i] = fold_templates(cells[i], folds_from);
      }
    }
    return folded.lines(width);
  }
  if (should_drop_minor_columns(*this, width)) return without_minor_columns(*this).lines(width);
  const std::vector<size_t> widths = column_widths(*this, width);
  const auto line_of = [&](const std::vector<std::string>& cells) {
    std::string line;
    for (size_t i = 0; i < cells.size(); ++i) {
      const size_t room = width == kAnyWidth ? kAnyWidth : widths[i];
      const std::string cell = columns[i].is_code && room > 0 && width_of(cells[i]) > room
                                   ? std::string(head_of(cells[i], room - 1)).append("…")
                                   : shorten(cells[i], room);
      const std::string padding(widths[i] - std::min(widths[i], width_of(cell)), ' ');
      line.append(i == 0 ? 0 : kGap, ' ');
      line += columns[i].is_name ? cell + padding : padding + cell;
    }
    line.erase(line.find_last_not_of(' ') + 1);
    // A number that lost its last digits must not pass for a smaller one.
    if (width_of(line) > width) return std::string(head_of(line, width - 1)).append("…");
    return line;
  };
  std::vector<std::string> titles;
  for (const Column& column : columns) titles.push_back(column.title);
  std::vector<std::string> all{line_of(titles)};
  for (const auto& row : rows) all.push_back(line_of(row));
  return all;
}

}  // namespace bpfsamp::render
