#pragma once

#include "cli/command.h"

namespace bpfsamp::cli {

[[nodiscard]] Command list_command();

}  // namespace bpfsamp::cli
