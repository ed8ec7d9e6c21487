#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "unwind/cfi_row.h"
#include "unwind/x86_frame.h"

namespace bpfsamp::unwind {

// A stretch of x86 code, which may be any bytes, and what is known of it from elsewhere.
struct X86Code {
  struct Entry {
    uint64_t address;
    X86Frame frame;
  };

  uint64_t address = 0;
  std::string_view bytes;
  bool is_32_bit = false;
  std::vector<Entry> entries;
};

// The frames and functions of x86 code, worked out from its instructions. The time that it takes is
// in proportion to the code's size.
class DerivedCfi {
 public:
  struct Function {
    uint64_t start;
    uint64_t end;  // Where the next starts.
  };

  explicit DerivedCfi(const X86Code& code);

  // Of kind kNone where nothing adds up.
  [[nodiscard]] CfiSpan at(uint64_t address) const;
  [[nodiscard]] std::optional<Function> function_at(uint64_t address) const;
  [[nodiscard]] size_t memory() const;

 private:
  struct Span {
    uint32_t start;
    uint32_t layout;
  };

  uint64_t address_;
  bool is_32_bit_;
  std::vector<X86Layout> layouts_{X86Layout{}};
  std::vector<Span> spans_;
  std::vector<uint32_t> function_starts_;  // Then the end of the code.
};

}  // namespace bpfsamp::unwind
