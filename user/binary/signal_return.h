#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "binary/file_range.h"

namespace bpfsamp::binary {

// The trampoline that signal handlers return to.
struct SignalReturn {
  uint64_t offset;        // In the file.
  std::string_view name;  // What C libraries call it.
};

// The one that holds `offset`, or starts right after it: no call precedes it, but its frame's
// address is one less than the return address, like any other.
[[nodiscard]] std::optional<SignalReturn> find_signal_return(const FileRange& file,
                                                             uint16_t machine, uint64_t offset);

}  // namespace bpfsamp::binary
