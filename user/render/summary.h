#pragma once

#include "profile/labels.h"
#include "render/table_printer.h"

namespace bpfsamp::render {

// The hottest functions of the user's own code, or the callers of a probe; then where they ran in
// other code. A brief one takes about `room` lines.
void print_summary(const profile::Profile& profile, const profile::EventProfile& event,
                   const profile::Labels& labels, const Layout& layout, size_t room,
                   TablePrinter& printer);

}  // namespace bpfsamp::render
