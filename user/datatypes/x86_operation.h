#pragma once

#include <cstdint>
#include <string_view>

#include "datatypes/access.h"
#include "unwind/x86_step.h"

namespace bpfsamp::datatypes {

inline constexpr uint8_t kNoRegister = unwind::X86Step::kNoRegister;

// What an x86-64 instruction does with pointers and indexes. Registers have their DWARF numbers.
struct Operation {
  enum class Kind : uint8_t {
    kOther,
    kMove,  // These compute `target` from `source`, and perhaps from itself.
    kSelect,
    kFlag,
    kAddress,
    kAdd,
    kSubtract,
    kNegate,
    kMultiply,  // `source` by `number`.
    kShiftLeft,
    kShiftRight,
    kAnd,
    kTouchBits,  // Tests, sets or flips the bits of `source`.
    kPush,
    kPop,
    kRepeat,  // A string instruction with a rep prefix.
  };
  struct Operand {
    enum class Kind : uint8_t { kNone, kRegister, kNumber, kMemory };

    Kind kind = Kind::kNone;
    uint8_t reg = kNoRegister;
    uint8_t size = 0;  // In bytes.
  };
  struct Memory {
    enum class Space : uint8_t { kPlain, kImage, kThread, kUnknown };

    Space space = Space::kPlain;  // With kImage, `displacement` is the address.
    uint8_t base = kNoRegister;
    uint8_t index = kNoRegister;
    uint8_t scale = 0;
    bool has_vector_index = false;
    int64_t displacement = 0;

    bool operator==(const Memory&) const = default;
  };

  uint64_t address = 0;
  unwind::X86Step step;
  Kind kind = Kind::kOther;
  Operand target;
  Operand source;
  int64_t number = 0;
  Memory memory;  // The one that is written out; not the stack of a push or a call.
  Direction direction = kNoAccess;
  bool is_float = false;
  uint16_t access_size = 0;
  uint16_t reads = 0;  // Registers, as bits.
  uint16_t writes = 0;

  [[nodiscard]] static Operation decode(std::string_view code, uint64_t address);

  [[nodiscard]] uint64_t end() const { return address + step.length; }
  // Of a direct jump or call.
  [[nodiscard]] uint64_t destination() const { return end() + step.number; }
  [[nodiscard]] bool is_call() const { return step.kind == unwind::X86Step::Kind::kCall; }
};

using OperationKind = Operation::Kind;
using OperandKind = Operation::Operand::Kind;

[[nodiscard]] inline uint16_t bit_of(uint8_t reg) { return reg == kNoRegister ? 0 : 1U << reg; }

}  // namespace bpfsamp::datatypes
