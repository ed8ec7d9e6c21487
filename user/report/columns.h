#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "profile/profile.h"

// Keys that a saved result has, or that follow from its stacks and threads.
namespace bpfsamp::report {

// Holds all names that `sym` matches, each followed by a zero byte.
inline constexpr std::string_view kSymNames = "[sym]";

// Appends a key to an event, whose rows get the texts that `value(row)` gives.
void add_column(profile::Profile& profile, profile::EventProfile& event, std::string_view name,
                const std::function<std::string(const profile::Row&)>& value);

// The index of a key, which is added to the event if need be. The error lists what there is.
[[nodiscard]] Result<size_t> find_column(profile::Profile& profile, profile::EventProfile& event,
                                         std::string_view name);

}  // namespace bpfsamp::report
