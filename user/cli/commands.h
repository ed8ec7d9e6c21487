#pragma once

#include <vector>

#include "cli/command.h"

namespace bpfsamp::cli {

// In the order of the help.
[[nodiscard]] std::vector<Command> all_commands();

}  // namespace bpfsamp::cli
