#pragma once

#include "output/sink.h"
#include "output/table_printer.h"
#include "profile/comparison.h"

namespace bpfsamp::output {

// Each row's share of its own profile, with the largest changes first.
void write_comparison_table(const profile::Comparison& comparison, const Layout& layout,
                            Sink& sink);

}  // namespace bpfsamp::output
