#pragma once

#include "formats/sink.h"
#include "profile/comparison.h"
#include "profile/profile.h"

namespace bpfsamp::formats {

// A "sampled" profile of speedscope for each event, in the order of the time axis.
void write_speedscope(const profile::Profile& profile, Sink& sink);
// Two for each event, the base's first.
void write_comparison_speedscope(const profile::Comparison& comparison, bool in_shares, Sink& sink);

}  // namespace bpfsamp::formats
