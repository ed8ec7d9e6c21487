#pragma once

#include "cli/command.h"

namespace bpfsamp::cli {

[[nodiscard]] Command resolve_command();

}  // namespace bpfsamp::cli
