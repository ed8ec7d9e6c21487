#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "bpfsamp/probes.h"

namespace bpfsamp::events {

// Where a probe is in its file. Addresses are those that the linker gave.
struct ProbePlace {
  uint64_t address = 0;
  std::function<std::optional<uint64_t>(std::string_view symbol)> address_of;
};

// From a note's assembly, such as "-4@%eax 8@-16(%rbp) 8@count(%rip)". `machine` is the file's EM_
// number. An operand that names a vector register, or a symbol without an address, has the size 0.
[[nodiscard]] std::vector<probe_operand> parse_usdt_operands(std::string_view text,
                                                             uint16_t machine,
                                                             const ProbePlace& place);

}  // namespace bpfsamp::events
