#pragma once

#include <string>

#include "profile/code_listing.h"
#include "profile/comparison.h"
#include "render/table_printer.h"

namespace bpfsamp::render {

// The listings of the layout's view, with a column for each event.
void print_annotations(const profile::Profile& profile, const Layout& layout,
                       TablePrinter& printer);
// With a column for each side that ran that code.
void print_annotations(const profile::Comparison& comparison, const Layout& layout,
                       TablePrinter& printer);

// The same as a member of a JSON result, with a comma after it. Empty if the view does not ask.
[[nodiscard]] std::string annotations_json(const profile::Profile& profile, const ReportView& view);
[[nodiscard]] std::string annotations_json(const profile::Comparison& comparison,
                                           const ReportView& view);

}  // namespace bpfsamp::render
