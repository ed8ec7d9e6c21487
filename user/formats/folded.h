#pragma once

#include <string>

#include "formats/sink.h"
#include "profile/comparison.h"
#include "profile/profile.h"

namespace bpfsamp::formats {

// "KEY;...;ROOT;...;LEAF SAMPLES". With several events, a line starts with its event's name.
void write_folded(const profile::Profile& profile, Sink& sink);
// With two counts, as flamegraph.pl takes them for a differential graph.
void write_comparison_folded(const profile::Comparison& comparison, bool in_shares, Sink& sink);
[[nodiscard]] std::string to_folded(const profile::Profile& profile);

}  // namespace bpfsamp::formats
