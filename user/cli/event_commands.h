#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "events/resolve.h"

// What list and resolve share.
namespace bpfsamp::cli {

// The options point into `machine`.
[[nodiscard]] std::vector<Option> describe_machine(events::MachineOptions& machine);
// The lower-case choice, which is the first of `formats` if none was typed.
[[nodiscard]] Result<std::string> choose_listing_format(const std::string& typed,
                                                        const std::vector<std::string>& formats);
// To stdout. A reader that leaves early, as head does, is no failure.
[[nodiscard]] Status print_listing(std::string_view text);
void note_missing_pmu(const events::MachineOptions& machine);
// The query's fields that these samples can fill, beyond those that all can.
[[nodiscard]] std::vector<std::string> supplied_fields(const events::Supplies& supplies);

}  // namespace bpfsamp::cli
