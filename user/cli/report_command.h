#pragma once

#include "cli/command.h"

namespace bpfsamp::cli {

[[nodiscard]] Command report_command();

}  // namespace bpfsamp::cli
