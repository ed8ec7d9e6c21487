#pragma once

#include "base/result.h"
#include "events/candidate.h"
#include "events/machine.h"

namespace bpfsamp::events {

// Settles what depends on the driver, once terms and modifiers are applied: the precision, a
// leader, and what the samples will hold. It goes by the encoding, however that was spelled.
[[nodiscard]] Status settle_sample_source(Candidate& candidate, Machine& machine);

}  // namespace bpfsamp::events
