#pragma once

#include "formats/sink.h"
#include "profile/comparison.h"
#include "render/table_printer.h"

namespace bpfsamp::render {

// The largest changes first: absolute ones with their verdicts, or those of shares.
void write_comparison_table(const profile::Comparison& comparison, const Layout& layout,
                            formats::Sink& sink);

}  // namespace bpfsamp::render
