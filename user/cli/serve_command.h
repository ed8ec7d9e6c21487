#pragma once

#include "cli/command.h"

namespace bpfsamp::cli {

[[nodiscard]] Command serve_command();

}  // namespace bpfsamp::cli
