#pragma once

#include <string>
#include <string_view>

// What people type out of habit from perf and its peers, and what does that job here.
namespace bpfsamp::cli {

// For a command's name, or for an option of a command. Empty if it is no such habit.
[[nodiscard]] std::string counterpart_of(std::string_view command, std::string_view option = {});

}  // namespace bpfsamp::cli
