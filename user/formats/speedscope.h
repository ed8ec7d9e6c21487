#pragma once

#include "formats/sink.h"
#include "profile/profile.h"

namespace bpfsamp::formats {

// A "sampled" profile of speedscope for each event, in the order of the time axis.
void write_speedscope(const profile::Profile& profile, Sink& sink);

}  // namespace bpfsamp::formats
