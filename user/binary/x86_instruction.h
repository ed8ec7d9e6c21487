#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include <Zydis/Zydis.h>

namespace bpfsamp::binary {

// One instruction of x86-64 or i386.
class X86Instruction {
 public:
  // Of the first bytes, which may be anything.
  X86Instruction(std::string_view code, bool is_32_bit);

  [[nodiscard]] bool is_valid() const { return is_valid_; }
  // These are for a valid one only.
  [[nodiscard]] const ZydisDecodedInstruction* operator->() const { return &decoded_; }
  // The written ones first, as Intel's manual has them; then the implied ones.
  [[nodiscard]] std::span<const ZydisDecodedOperand> operands() const {
    return {operands_.data(), decoded_.operand_count};
  }
  // Where a direct jump or call leads, or what an operand addresses without any register.
  [[nodiscard]] std::optional<uint64_t> target(uint64_t own_address, size_t operand = 0) const;

 private:
  bool is_valid_;
  ZydisDecodedInstruction decoded_;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands_;
};

// A bit for each of AVX-512's mask registers that some x86-64 code names. Empty if it is no code.
[[nodiscard]] std::optional<uint8_t> masks_used(std::string_view code);

}  // namespace bpfsamp::binary
