#pragma once

#include "cli/command.h"

namespace bpfsamp::cli {

[[nodiscard]] Command top_command();

}  // namespace bpfsamp::cli
