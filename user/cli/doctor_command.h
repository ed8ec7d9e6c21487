#pragma once

#include "cli/command.h"

namespace bpfsamp::cli {

[[nodiscard]] Command doctor_command();

}  // namespace bpfsamp::cli
