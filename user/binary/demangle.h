#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace bpfsamp::binary {

inline constexpr size_t kMaxNameBytes = 2048;

// A symbol as people know it: C++ without parameter lists, Rust without hashes, and no version
// suffix. A name that is longer than kMaxNameBytes ends in "..." and a checksum of the symbol.
[[nodiscard]] std::string demangle(std::string_view symbol);

}  // namespace bpfsamp::binary
