#pragma once

#include <functional>

#include "profile/call_tree.h"
#include "profile/labels.h"
#include "render/table_printer.h"

namespace bpfsamp::render {

// What stands before the name of each node.
struct TreeFigures {
  std::vector<Grid::Column> columns;
  std::function<std::vector<std::string>(const profile::TreeNode&)> cells;
};

// The call tree, or the callers of a function, as the layout's view asks.
void print_tree(const profile::Profile& profile, const profile::TreeRows& rows,
                const profile::Labels& labels, const TreeFigures& figures, const Layout& layout,
                TablePrinter& printer);
// With the shares of one event.
void print_tree(const profile::Profile& profile, const profile::EventProfile& event,
                const profile::Labels& labels, const Layout& layout, TablePrinter& printer);

}  // namespace bpfsamp::render
