#pragma once

#include <optional>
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
// If the event measures CPU time, and the processes used little.
[[nodiscard]] std::optional<HeadingLine> waiting_hint(const profile::Profile& profile,
                                                      const profile::EventProfile& event);

// The same for a comparison.
[[nodiscard]] std::vector<std::string> title(const profile::Comparison& comparison, bool in_shares);
[[nodiscard]] std::vector<HeadingLine> heading(const profile::Comparison& comparison, size_t pair);

}  // namespace bpfsamp::formats
