#pragma once

#include "cli/command.h"

namespace bpfsamp::cli {

[[nodiscard]] Command stat_command();

}  // namespace bpfsamp::cli
