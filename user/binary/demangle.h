#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace bpfsamp::binary {

inline constexpr size_t kMaxNameBytes = 2048;

// A symbol as people know it: C++ and D without parameter lists, Rust without hashes, OCaml with
// its dots, and no version suffix. A name that is longer than kMaxNameBytes has "..." and a
// checksum of the symbol for its template arguments or, if that is not enough, for its end.
[[nodiscard]] std::string demangle(std::string_view symbol);

// The same for a symbol that is known to be Ada's, which its looks do not tell.
[[nodiscard]] std::string demangle_ada(std::string_view symbol);

}  // namespace bpfsamp::binary
