#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "profile/profile.h"

namespace bpfsamp::profile {

// Two profiles with one set of strings and frames, grouped by the keys that they have in common.
struct Comparison {
  Profile both;  // With the newer one's scope and time. Each base event precedes its counterpart.
  Profile base_description;        // Only the base's scope and time.
  std::vector<std::string> notes;  // What was left out.

  [[nodiscard]] size_t pairs() const { return both.events.size() / 2; }
  [[nodiscard]] const EventProfile& before(size_t pair) const { return both.events[2 * pair]; }
  [[nodiscard]] const EventProfile& after(size_t pair) const { return both.events[2 * pair + 1]; }
};

// Pairs the events by name. Having no event or no key in common is a mistake.
[[nodiscard]] Result<Comparison> compare(Profile base, Profile newer);

}  // namespace bpfsamp::profile
