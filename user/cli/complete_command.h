#pragma once

#include "cli/command.h"

namespace bpfsamp::cli {

// `complete -- WORD...` serves the shell completions, so the help leaves it out. The last word is
// the unfinished one. It prints "files", "command N" if another command line starts at word N
// (from 0), or "words" and then one candidate a line, each with a tab and its description.
[[nodiscard]] Command complete_command();

}  // namespace bpfsamp::cli
