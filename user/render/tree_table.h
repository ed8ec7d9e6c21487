#pragma once

#include "profile/labels.h"
#include "render/table_printer.h"

namespace bpfsamp::render {

// The call tree, or the callers of a function, as the layout's view asks.
void print_tree(const profile::Profile& profile, const profile::EventProfile& event,
                const profile::Labels& labels, const Layout& layout, TablePrinter& printer);

}  // namespace bpfsamp::render
