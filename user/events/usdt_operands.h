#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "bpfsamp/probes.h"

namespace bpfsamp::events {

// From a note's assembly, such as "-4@%eax 8@-16(%rbp)". `machine` is the file's EM_ number. An
// operand that names a symbol or a vector register has the size 0.
[[nodiscard]] std::vector<probe_operand> parse_usdt_operands(std::string_view text,
                                                             uint16_t machine);

}  // namespace bpfsamp::events
