#pragma once

#include "profile/profile.h"
#include "sampler/job.h"
#include "sampler/key.h"
#include "symbols/symbolizer.h"

namespace bpfsamp::sampler {

// Gives a batch its names. `events` describes each of its events, without rows or accounting.
[[nodiscard]] profile::Profile name_batch(Batch batch, std::vector<profile::EventProfile> events,
                                          const Job& job, symbols::Symbolizer& symbolizer);

}  // namespace bpfsamp::sampler
