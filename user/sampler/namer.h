#pragma once

#include "collect/key.h"
#include "plan/job.h"
#include "profile/profile.h"
#include "symbols/symbolizer.h"

namespace bpfsamp::sampler {

// Gives a batch its names. `events` describes each of its events, without rows or accounting.
[[nodiscard]] profile::Profile name_batch(collect::Batch batch,
                                          std::vector<profile::EventProfile> events,
                                          const plan::Job& job, symbols::Symbolizer& symbolizer);

}  // namespace bpfsamp::sampler
