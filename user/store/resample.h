#pragma once

#include <cstddef>

#include "profile/profile.h"

namespace bpfsamp::store {

// Leaves about `rows` rows in each event with stacks, and at least one for each set of keys. Heavy
// rows stay. Light ones with equal keys and the most similar stacks become one, whose stack is
// drawn from theirs by weight. So keys and times stay exact, and no function's total is biased, as
// if it had been sampled less often. The profile is not canonical afterwards.
void resample_stacks(profile::Profile& profile, size_t rows);

}  // namespace bpfsamp::store
