#include "render/tree_table.h"

#include <algorithm>

#include "base/text.h"
#include "formats/numbers.h"

namespace bpfsamp::render {
namespace {

// Ever narrower steps, so that deep stacks leave room for their names.
size_t indentation(size_t depth, size_t room) {
  constexpr size_t kWideSteps = 10;
  constexpr size_t kWidest = 200;
  return std::min({depth + std::min(depth, kWideSteps), room / 3 * 2, kWidest});
}

// The C library's frames that every stack begins with.
bool only_starts(std::string_view function) {
  return function == "_start" || function.starts_with("__libc_start_") ||
         function == "start_thread" || function == "clone3" || function == "__clone3";
}

}  // namespace

void print_tree(const profile::Profile& profile, const profile::TreeRows& rows,
                const profile::Labels& labels, const TreeFigures& figures, const Layout& layout,
                TablePrinter& printer) {
  constexpr size_t kMostBriefNodes = 100;
  const bool is_of_callers = layout.view->kind == ReportView::Kind::kCallers;
  const std::vector<bool> marked =
      is_of_callers ? frames_matching(profile, {layout.view->function}) : std::vector<bool>();
  const auto grow = [&](profile::TreeLimits limits) {
    return is_of_callers ? caller_tree(rows, labels, marked, limits)
                         : callee_tree(rows, labels, limits);
  };
  profile::TreeLimits limits{layout.rows};
  if (layout.is_brief()) {
    const profile::CallTree heaviest = grow({1});
    limits = {kMostBriefNodes, heaviest.nodes.empty() ? 0 : heaviest.nodes[0].weight / 100};
  }
  const profile::CallTree tree = grow(limits);
  Grid grid{figures.columns};
  std::vector<const profile::TreeNode*> shown;
  for (const profile::TreeNode& node : tree.nodes) {
    if (is_of_callers && node.depth > 0 && layout.is_brief() &&
        only_starts(labels.texts[node.label]))
      continue;
    shown.push_back(&node);
    grid.rows.push_back(figures.cells(node));
  }
  size_t figures_width = 0;
  for (const std::string& line : grid.lines(layout.width))
    figures_width = std::max(figures_width, width_of(line) + 2);
  const auto room_after = [&layout](size_t used) {
    return layout.width == kAnyWidth ? kAnyWidth : layout.width - std::min(layout.width, used);
  };
  grid.columns.push_back(
      {is_of_callers ? "Function, and below it its callers" : "Function", true, true});
  for (size_t i = 0; i < shown.size(); ++i) {
    const size_t indent = indentation(shown[i]->depth, room_after(figures_width));
    grid.rows[i].push_back(
        std::string(indent, ' ') +
        shorten(printable(labels.texts[shown[i]->label]), room_after(figures_width + indent)));
  }
  printer.grid(grid);
  printer.left_out(tree.branches_left_out, "call");
}

void print_tree(const profile::Profile& profile, const profile::EventProfile& event,
                const profile::Labels& labels, const Layout& layout, TablePrinter& printer) {
  const auto cells = [whole = event.rows_total()](const profile::TreeNode& node) {
    return std::vector<std::string>{formats::percent(node.total, whole),
                                    node.self == 0 ? "-" : formats::percent(node.self, whole),
                                    formats::grouped(node.samples)};
  };
  print_tree(profile, profile::TreeRows(event), labels,
             {{{" Total"}, {"  Self"}, {"Samples"}}, cells}, layout, printer);
}

}  // namespace bpfsamp::render
