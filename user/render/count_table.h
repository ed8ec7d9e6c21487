#pragma once

#include "profile/profile.h"
#include "render/table_printer.h"

namespace bpfsamp::render {

// The text report of events that were counted without sampling, after its title.
void print_counts(const profile::Profile& profile, const Layout& layout, TablePrinter& printer);

}  // namespace bpfsamp::render
