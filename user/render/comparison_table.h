#pragma once

#include "formats/sink.h"
#include "profile/comparison.h"
#include "render/table_printer.h"

namespace bpfsamp::render {

// Each row's share of its own profile, with the largest changes first.
void write_comparison_table(const profile::Comparison& comparison, const Layout& layout,
                            formats::Sink& sink);

}  // namespace bpfsamp::render
