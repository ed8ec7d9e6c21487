#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "profile/profile.h"

namespace bpfsamp::report {

// Which samples of saved results to keep, and how to group them. The others count as filtered.
struct Selection {
  std::vector<std::string> events;
  std::vector<std::string> filters;  // All must hold.
  std::vector<std::string> focus;    // A stack needs a frame that one of them matches,
  std::vector<std::string> ignore;   // and none that one of these does.
  std::vector<std::string> by;       // Each may hold a comma list. Empty keeps the keys.

  [[nodiscard]] Result<profile::Profile> apply(profile::Profile profile) const;
};

// A mistake that names a likely alternative, unless a frame matches.
[[nodiscard]] Status require_function(const profile::Profile& profile, const std::string& glob);

}  // namespace bpfsamp::report
