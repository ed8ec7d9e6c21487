#pragma once

#include "formats/sink.h"
#include "profile/comparison.h"

namespace bpfsamp::exporting {

// Gauges for the totals, and for up to `most` changes of each event.
void write_comparison_metrics(const profile::Comparison& comparison, size_t most, bool in_shares,
                              formats::Sink& sink);

}  // namespace bpfsamp::exporting
