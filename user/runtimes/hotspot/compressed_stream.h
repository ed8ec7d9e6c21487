#pragma once

#include <cstdint>
#include <string_view>

#include "base/byte_reader.h"

namespace bpfsamp::runtimes {

// HotSpot's debug information, whose numbers take one to five bytes. It may be anything.
class CompressedStream {
 public:
  CompressedStream(std::string_view bytes, bool avoids_zero_bytes)
      : bytes_(bytes), excluded_(avoids_zero_bytes ? 1 : 0) {}

  uint32_t number() {
    constexpr uint32_t kFirstHighByte = 192;
    uint32_t sum = 0;
    for (int shift = 0; shift <= 24; shift += 6) {
      const uint32_t byte = bytes_.get<uint8_t>();
      sum += (byte - excluded_) << shift;
      if (byte < kFirstHighByte) break;
    }
    return sum;
  }

  // Reads it as a table of lines. Gives that of the last entry at or before a bytecode index, or 0.
  uint32_t line_at(uint32_t index) {
    constexpr uint8_t kLongEntry = 0xff;
    uint32_t best_line = 0;
    for (uint32_t start = 0, line = 0, best_start = 0;;) {
      const auto first = bytes_.get<uint8_t>();
      start += first == kLongEntry ? signed_number() : first >> 3;
      line += first == kLongEntry ? signed_number() : first & 7;
      if (first == 0 || bytes_.failed()) return best_line;
      if (start > index || start < best_start) continue;
      best_start = start;
      best_line = line;
    }
  }

 private:
  uint32_t signed_number() {
    const uint32_t folded = number();
    return (folded >> 1) ^ -(folded & 1);
  }

  ByteReader bytes_;
  uint32_t excluded_;
};

}  // namespace bpfsamp::runtimes
