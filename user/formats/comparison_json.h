#pragma once

#include "formats/sink.h"
#include "profile/comparison.h"

namespace bpfsamp::formats {

// The new results as one, with the members "per", "totals" and "changes".
void write_comparison_json(const profile::Comparison& comparison, Sink& sink);

}  // namespace bpfsamp::formats
