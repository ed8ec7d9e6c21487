#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "profile/profile.h"
#include "report/time_range.h"

// From paths to the results that a report is about.
namespace bpfsamp::report {

// A folder stands for the saved results in it. "-" is stdin.
[[nodiscard]] Result<std::vector<profile::Profile>> load_results(
    const std::vector<std::string>& paths);

// From the first start to the last end.
[[nodiscard]] TimeRange span_of(const std::vector<profile::Profile>& results);
// To the nearest slices. A result without a time axis is kept or dropped whole, by its middle, and
// that is a mistake if it is the only one.
[[nodiscard]] Result<std::vector<profile::Profile>> keep_range(
    std::vector<profile::Profile> results, TimeRange range);

// Adds them up, by the keys that all results of an event have.
[[nodiscard]] Result<profile::Profile> merge_results(std::vector<profile::Profile> results);

}  // namespace bpfsamp::report
