#pragma once

#include <optional>

namespace bpfsamp::profile {

// Two accounts of one stream of samples, each since it was last given. Totals have no stacks, which
// are nearly all the cost of naming, so metrics can have them often and the whole seldom.
template <typename T>
struct Parts {
  std::optional<T> whole;
  std::optional<T> totals;
};

struct WantedParts {
  bool whole = true;
  bool totals = false;
};

}  // namespace bpfsamp::profile
