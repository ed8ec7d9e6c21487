#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "profile/profile.h"
#include "report/time_range.h"

// From paths to the results that a report is about.
namespace bpfsamp::report {

// A folder stands for the saved results in it, and "-" is stdin. All stores among the folders give
// one result. `time` is empty, or a range within the span of all the results.
[[nodiscard]] Result<std::vector<profile::Profile>> load_results(
    const std::vector<std::string>& paths, const std::string& time);
// Likewise, but each file and each store is a result with a time of its own.
[[nodiscard]] Result<std::vector<profile::Profile>> load_repetitions(
    const std::vector<std::string>& paths, const std::string& time);

// The nearest slices of a result that has a time axis, if it has any of the range.
[[nodiscard]] std::optional<profile::Profile> cut_to(profile::Profile result, TimeRange range);
// To the nearest slices. A result without a time axis is kept or dropped whole, by its middle, and
// that is a mistake if it is the only one.
[[nodiscard]] Result<std::vector<profile::Profile>> keep_range(
    std::vector<profile::Profile> results, TimeRange range);

// Adds them up, by the keys that all results of an event have.
[[nodiscard]] Result<profile::Profile> merge_results(std::vector<profile::Profile> results);

}  // namespace bpfsamp::report
