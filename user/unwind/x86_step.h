#pragma once

#include <cstdint>
#include <string_view>

#include "binary/x86_instruction.h"

namespace bpfsamp::unwind {

// What an x86 instruction does to the frame and to the flow of control. Registers have the DWARF
// numbers of x86-64.
struct X86Step {
  enum class Kind : uint8_t {
    kOther,
    kPadding,
    kPush,   // Of `source`, if any.
    kPop,    // Into `target`, if any.
    kCopy,   // target = source + number
    kLoad,   // target = *(source + number)
    kStore,  // *(target + number) = source
    kLeave,
    kClearFp,
    kBranch,  // These three lead `number` bytes on from their end.
    kJump,
    kCall,  // `number` is 0 if it is indirect.
    kSystemCall,
    kTailJump,      // Through a pointer at a fixed place.
    kComputedJump,  // To `source`, if any.
    kReturn,
    kTrap,
    kInvalid,  // Also what no user code would hold.
  };
  static constexpr uint8_t kNoRegister = 16;

  Kind kind = Kind::kInvalid;
  uint8_t length = 0;
  uint8_t target = kNoRegister;
  uint8_t source = kNoRegister;
  uint16_t overwrites = 0;  // Registers that get a value which its kind does not tell.
  uint16_t reads = 0;       // Other than to save them.
  int32_t number = 0;

  [[nodiscard]] static X86Step decode(std::string_view code, bool is_32_bit);
  [[nodiscard]] static X86Step of(const binary::X86Instruction& instruction, bool is_32_bit);
  // Of a general register or any part of it; else kNoRegister.
  [[nodiscard]] static uint8_t number_of(ZydisRegister part);

  // Whether the next instruction follows, if only after a return.
  [[nodiscard]] bool falls_through() const { return kind < Kind::kTailJump && kind != Kind::kJump; }
  [[nodiscard]] bool may_not_return() const {
    return kind == Kind::kCall || kind == Kind::kSystemCall;
  }
};

}  // namespace bpfsamp::unwind
