#pragma once

#include "metrics/selection.h"
#include "profile/profile.h"

namespace bpfsamp::metrics {

// Sets the profile's metrics. It must have the selection's events, all with the same keys.
void evaluate(const Selection& selection, profile::Profile& profile);

}  // namespace bpfsamp::metrics
