#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include <absl/container/inlined_vector.h>

#include "unwind/registers.h"

namespace bpfsamp::unwind {

// An operation of a DWARF expression. Every use of a register is a DW_OP_bregx.
struct Operation {
  uint8_t atom = 0;
  uint64_t first = 0;
  uint64_t second = 0;
  uint64_t offset = 0;  // In the encoded expression, for branches.

  bool operator==(const Operation&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Operation& op) {  // NOLINT(*-identifier-naming)
    return Hash::combine(std::move(hash), op.atom, op.first, op.second);
  }
};
using Expression = absl::InlinedVector<Operation, 3>;

// Empty if it is malformed or too long.
[[nodiscard]] Expression decode_expression(std::string_view bytes, bool is_32_bit = false);

struct StackPiece {
  uint64_t address = 0;
  std::span<const std::byte> bytes;
};

// The parts of a stack that came with a sample.
struct StackCopy {
  StackPiece near;
  std::span<const StackPiece> far;
  size_t word_bytes = 8;
  uint64_t missed = 0;  // The last address asked for in vain.

  [[nodiscard]] std::optional<uint64_t> read(uint64_t at, size_t size);
  [[nodiscard]] std::optional<uint64_t> read(uint64_t at) { return read(at, word_bytes); }
};

// Empty if it needs an unknown register or missing memory, or is malformed or endless.
[[nodiscard]] std::optional<uint64_t> evaluate(const Expression& expression,
                                               const Registers& registers, uint64_t cfa,
                                               StackCopy& stack);

}  // namespace bpfsamp::unwind
