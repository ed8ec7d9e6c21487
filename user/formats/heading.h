#pragma once

#include <string>
#include <vector>

#include "profile/comparison.h"
#include "profile/profile.h"

// What every view says before the rows. All of it is safe to print.
namespace bpfsamp::formats {

struct HeadingLine {
  std::string text;
  bool is_warning = false;
};

// The scope, the duration and the time of the start.
[[nodiscard]] std::string title(const profile::Profile& profile);
// The event and its rate, then the accounting, then whatever limits the trust in the figures.
[[nodiscard]] std::vector<HeadingLine> heading(const profile::EventProfile& event);

// The same for a comparison.
[[nodiscard]] std::vector<std::string> title(const profile::Comparison& comparison);
[[nodiscard]] std::vector<HeadingLine> heading(const profile::EventProfile& before,
                                               const profile::EventProfile& after);

}  // namespace bpfsamp::formats
