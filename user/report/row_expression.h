#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "profile/profile.h"
#include "query/syntax.h"

namespace bpfsamp::report {

// Computes an expression for each row of a saved event, as a key, and gives that key's index. The
// event may gain further keys on the way.
//
// It is the sampler's own translator that computes: each part that was saved becomes a literal, and
// what is left folds to a constant.
[[nodiscard]] Result<size_t> evaluate(const query::Source& source,
                                      const query::Expression& expression, bool is_condition,
                                      profile::Profile& profile, profile::EventProfile& event);

// Of the texts that a condition has.
[[nodiscard]] bool holds(std::string_view value);

}  // namespace bpfsamp::report
