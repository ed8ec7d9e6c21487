#include "render/tree_table.h"

#include <algorithm>

#include "base/text.h"
#include "formats/numbers.h"
#include "profile/call_tree.h"

namespace bpfsamp::render {
namespace {

// Ever narrower steps, so that deep stacks leave room for their names.
size_t indentation(size_t depth, size_t width) {
  constexpr size_t kWideSteps = 10;
  constexpr size_t kWidest = 200;
  return std::min({depth + std::min(depth, kWideSteps), width / 2, kWidest});
}

// The C library's frames that every stack begins with.
bool only_starts(std::string_view function) {
  return function == "_start" || function.starts_with("__libc_start_") ||
         function == "start_thread" || function == "clone3" || function == "__clone3";
}

}  // namespace

void print_tree(const profile::Profile& profile, const profile::EventProfile& event,
                const profile::Labels& labels, const Layout& layout, TablePrinter& printer) {
  constexpr size_t kMostBriefNodes = 100;
  constexpr size_t kNumbersWidth = 25;
  const bool is_of_callers = layout.view->kind == ReportView::Kind::kCallers;
  const uint64_t whole = event.rows_total();
  const std::vector<bool> marked =
      is_of_callers ? frames_matching(profile, {layout.view->function}) : std::vector<bool>();
  const auto grow = [&](profile::TreeLimits limits) {
    return is_of_callers ? caller_tree(event, labels, marked, limits)
                         : callee_tree(event, labels, limits);
  };
  profile::TreeLimits limits{layout.rows};
  if (layout.is_brief()) {
    const profile::CallTree heaviest = grow({1});
    limits = {kMostBriefNodes, heaviest.nodes.empty() ? 0 : heaviest.nodes[0].total / 100};
  }
  const profile::CallTree tree = grow(limits);
  Grid grid{{{" Total"},
             {"  Self"},
             {"Samples"},
             {is_of_callers ? "Function, and below it its callers" : "Function", true, true}}};
  for (const profile::TreeNode& node : tree.nodes) {
    if (is_of_callers && node.depth > 0 && layout.is_brief() &&
        only_starts(labels.texts[node.label]))
      continue;
    const size_t indent = indentation(node.depth, layout.width);
    const size_t room = layout.width == kAnyWidth
                            ? kAnyWidth
                            : layout.width - std::min(layout.width, kNumbersWidth + indent);
    grid.rows.push_back(
        {formats::percent(node.total, whole),
         node.self == 0 ? "-" : formats::percent(node.self, whole), formats::grouped(node.samples),
         std::string(indent, ' ') + shorten(printable(labels.texts[node.label]), room)});
  }
  printer.grid(grid);
  printer.left_out(tree.branches_left_out, "call");
}

}  // namespace bpfsamp::render
