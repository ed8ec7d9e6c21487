#pragma once

#include "cli/command.h"

namespace bpfsamp::cli {

[[nodiscard]] Command run_command();

}  // namespace bpfsamp::cli
