#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

namespace bpfsamp::cli {

// Fills the options of the command that `arguments` name, and returns that command.
// Null if the call asked for the help or the version, which is then printed.
[[nodiscard]] Result<const Command*> parse_command_line(const std::vector<Command>& commands,
                                                        std::vector<std::string> arguments);

}  // namespace bpfsamp::cli
