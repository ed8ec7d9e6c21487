#pragma once

#include <string_view>

#include "formats/sink.h"
#include "profile/comparison.h"

namespace bpfsamp::formats {

// The new results as one, with the members "per", "totals", up to `most` "changes" for each event,
// and `members`, which are as for write_json_with().
void write_comparison_json(const profile::Comparison& comparison, size_t most, bool in_shares,
                           std::string_view members, Sink& sink);

}  // namespace bpfsamp::formats
