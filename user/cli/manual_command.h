#pragma once

#include "cli/command.h"

namespace bpfsamp::cli {

// Prints the man page. The build calls it, so the help leaves it out.
[[nodiscard]] Command manual_command();

}  // namespace bpfsamp::cli
