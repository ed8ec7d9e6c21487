#pragma once

#include <string>

#include "runtimes/installed.h"

namespace bpfsamp::test {

// A program of call chains, each of which ends in a function of its own that spins. That prints its
// backtrace once, as "NAME:LINE" of each frame in the program's file, root first. Then the program
// prints "ready", and runs until it is killed.
[[nodiscard]] std::string chains_program(Language language, unsigned seed);

}  // namespace bpfsamp::test
