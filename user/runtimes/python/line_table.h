#pragma once

#include <cstdint>
#include <string_view>

namespace bpfsamp::runtimes {

// The line of the instruction at a byte offset, by co_lnotab or co_linetable. The table may be
// anything. An instruction without a line gets the one before it.
[[nodiscard]] uint32_t python_line(int minor_version, std::string_view table, uint32_t first_line,
                                   uint32_t offset);

}  // namespace bpfsamp::runtimes
