#pragma once

#include <cstdint>
#include <string>

namespace bpfsamp::binary {

struct SourceFrame {
  std::string function;  // Demangled; "file+0xoffset" if there is no name.
  std::string source;
  uint32_t line = 0;
  uint32_t start_line = 0;  // Where the function is declared.
};

// Deeper chains of inlined calls lose their innermost frames.
inline constexpr size_t kMaxInlineDepth = 128;

}  // namespace bpfsamp::binary
