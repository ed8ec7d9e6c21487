#pragma once

#include <cstddef>

#include "profile/profile.h"

namespace bpfsamp::store {

// Makes light stacks of each event equal, until about `rows` distinct ones are left beside one for
// each set of keys. Such a stack keeps the callers that it shares with enough weight and, if there
// is room, its sampled function; one frame "[other]" stands for the rest. Keys, weights and times
// stay. It is for a Builder to add up the equal rows. Gives whether it changed any.
bool shorten_stacks(profile::Profile& profile, size_t rows);

}  // namespace bpfsamp::store
