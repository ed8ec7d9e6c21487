#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/byte_reader.h"

namespace bpfsamp::runtimes {

// Both are -1 if there is none.
struct SourcePosition {
  explicit SourcePosition(uint64_t bits)
      : offset((bits & 1) != 0 ? -1 : static_cast<int32_t>(bits >> 1 & 0x3fffffff) - 1),
        inlining(static_cast<int32_t>(bits >> 31 & 0xffff) - 1) {}

  int32_t offset;    // Into the script, in characters.
  int32_t inlining;  // Which of the code's inlined calls it is in.
};

// That of the last entry at or before an offset into the code. The table may be anything.
[[nodiscard]] inline SourcePosition position_at(std::string_view table, bool has_breakable,
                                                int64_t offset) {
  const auto unfold = [](uint64_t folded) { return (folded >> 1) ^ -(folded & 1); };
  ByteReader entries(table);
  uint64_t position = 0;
  // Bytecode's first entry is before its first instruction.
  for (int64_t start = -1; !entries.done();) {
    // The lowest bits tell whether it is a statement, and where a debugger may stop.
    start += static_cast<uint32_t>(entries.uleb() >> (has_breakable ? 2 : 1));
    const uint64_t step = unfold(entries.uleb());
    if (start > offset || entries.failed()) break;
    position += step;
  }
  return SourcePosition(position);
}

}  // namespace bpfsamp::runtimes
