#pragma once

#include <vector>

#include "host/containers/directory.h"

namespace bpfsamp::containers {

// An error that lists what there is, if one of the selectors matches none of the cgroups.
[[nodiscard]] Status require_match_among(const Selectors& selectors,
                                         const std::vector<const Names*>& cgroups);

}  // namespace bpfsamp::containers
