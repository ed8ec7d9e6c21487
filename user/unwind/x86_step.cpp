#include "unwind/x86_step.h"

#include "unwind/registers.h"

namespace bpfsamp::unwind {
namespace {

using StepKind = X86Step::Kind;
constexpr uint8_t kNoRegister = X86Step::kNoRegister;

// Of a general register or any part of it.
uint8_t enclosing_number(ZydisRegister part) {
  static const auto numbers = [] {
    std::array<uint8_t, ZYDIS_REGISTER_MAX_VALUE + 1> all{};
    for (size_t each = 0; each < all.size(); ++each) {
      const int index = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64,
                                                         static_cast<ZydisRegister>(each)) -
                        ZYDIS_REGISTER_RAX;
      all[each] = index >= 0 && index < kNoRegister ? from_i386_order(index) : kNoRegister;
    }
    return all;
  }();
  return numbers[part];
}

class StepDecoder {
 public:
  StepDecoder(const binary::X86Instruction& instruction, bool is_32_bit)
      : instruction_(instruction),
        operands_(instruction.operands()),
        word_class_(is_32_bit ? ZYDIS_REGCLASS_GPR32 : ZYDIS_REGCLASS_GPR64),
        step_{StepKind::kOther, instruction->length} {}

  X86Step decode() {
    const bool is_told = decode_control() || decode_move();
    if (step_.kind == StepKind::kPadding || step_.kind == StepKind::kPush ||
        step_.kind == StepKind::kClearFp)
      return step_;
    for (const ZydisDecodedOperand& operand : operands_) {
      if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY)
        step_.reads |= 1U << enclosing_number(operand.mem.base);
      if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) continue;
      const unsigned bit = 1U << enclosing_number(operand.reg.value);
      if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) {
        step_.overwrites |= is_told ? 0 : bit;
      } else if (step_.kind != StepKind::kStore) {
        step_.reads |= bit;
      }
    }
    return step_;
  }

 private:
  [[nodiscard]] uint8_t whole(ZydisRegister name) const {
    return ZydisRegisterGetClass(name) == word_class_ ? enclosing_number(name) : kNoRegister;
  }
  [[nodiscard]] uint8_t whole_register(size_t index) const {
    const ZydisDecodedOperand& operand = operands_[index];
    return operand.type == ZYDIS_OPERAND_TYPE_REGISTER ? whole(operand.reg.value) : kNoRegister;
  }
  // Of an operand that is a register plus a number.
  [[nodiscard]] uint8_t plain_base(size_t index) const {
    const ZydisDecodedOperand& operand = operands_[index];
    const bool is_plain =
        operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.index == ZYDIS_REGISTER_NONE &&
        operand.mem.segment != ZYDIS_REGISTER_FS && operand.mem.segment != ZYDIS_REGISTER_GS;
    return is_plain ? whole(operand.mem.base) : kNoRegister;
  }
  [[nodiscard]] bool is_direct() const { return operands_[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE; }

  bool is(StepKind kind, uint8_t target = kNoRegister, uint8_t source = kNoRegister,
          int64_t number = 0) {
    step_ = {kind, step_.length, target, source, 0, 0, static_cast<int32_t>(number)};
    return true;
  }
  bool leads(StepKind kind) { return is(kind, kNoRegister, kNoRegister, operands_[0].imm.value.s); }
  bool moves(StepKind kind, uint8_t target, uint8_t source, int64_t number) {
    if (target == kNoRegister || source == kNoRegister) return false;
    // i386 is padded with such copies.
    return kind == StepKind::kCopy && target == source && number == 0
               ? is(StepKind::kPadding)
               : is(kind, target, source, number);
  }

  bool decode_control() {
    if (instruction_->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR) return is(StepKind::kInvalid);
    switch (instruction_->mnemonic) {
      case ZYDIS_MNEMONIC_CALL:
        if (!is_direct()) return is(StepKind::kCall);
        // i386 learns its own address so.
        return operands_[0].imm.value.s == 0 ? is(StepKind::kPush) : leads(StepKind::kCall);
      case ZYDIS_MNEMONIC_JMP:
        if (is_direct()) return leads(StepKind::kJump);
        if (operands_[0].type == ZYDIS_OPERAND_TYPE_MEMORY && instruction_.target(0))
          return is(StepKind::kTailJump);
        return is(StepKind::kComputedJump, kNoRegister, whole_register(0));
      case ZYDIS_MNEMONIC_RET:
        return is(StepKind::kReturn);
      case ZYDIS_MNEMONIC_SYSCALL:
      case ZYDIS_MNEMONIC_SYSENTER:
      case ZYDIS_MNEMONIC_INT:
        return is(StepKind::kSystemCall);
      case ZYDIS_MNEMONIC_HLT:
      case ZYDIS_MNEMONIC_INT3:
      case ZYDIS_MNEMONIC_UD1:
      case ZYDIS_MNEMONIC_UD2:
        return is(StepKind::kTrap);
      default:
        break;
    }
    const ZydisInstructionCategory category = instruction_->meta.category;
    if (category == ZYDIS_CATEGORY_COND_BR && !operands_.empty() && is_direct())
      return leads(StepKind::kBranch);
    const bool is_data = (instruction_->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) != 0 ||
                         category == ZYDIS_CATEGORY_RET || category == ZYDIS_CATEGORY_IOSTRINGOP;
    return is_data && is(StepKind::kInvalid);
  }

  bool decode_move() {
    if (instruction_->meta.category == ZYDIS_CATEGORY_PUSH)
      return is(StepKind::kPush, kNoRegister,
                instruction_->operand_count_visible == 1 ? whole_register(0) : kNoRegister);
    if (instruction_->meta.category == ZYDIS_CATEGORY_POP)
      return is(StepKind::kPop,
                instruction_->operand_count_visible == 1 ? whole_register(0) : kNoRegister);
    const ZydisMnemonic mnemonic = instruction_->mnemonic;
    switch (mnemonic) {
      case ZYDIS_MNEMONIC_NOP:
        return is(StepKind::kPadding);
      case ZYDIS_MNEMONIC_LEAVE:
        return is(StepKind::kLeave);
      case ZYDIS_MNEMONIC_LEA:
        return moves(StepKind::kCopy, whole_register(0), plain_base(1),
                     operands_[1].mem.disp.value);
      case ZYDIS_MNEMONIC_ADD:
      case ZYDIS_MNEMONIC_SUB:
        return operands_[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
               moves(StepKind::kCopy, whole_register(0), whole_register(0),
                     operands_[1].imm.value.s * (mnemonic == ZYDIS_MNEMONIC_SUB ? -1 : 1));
      case ZYDIS_MNEMONIC_MOV:
        return moves(StepKind::kCopy, whole_register(0), whole_register(1), 0) ||
               moves(StepKind::kLoad, whole_register(0), plain_base(1),
                     operands_[1].mem.disp.value) ||
               moves(StepKind::kStore, plain_base(0), whole_register(1),
                     operands_[0].mem.disp.value);
      case ZYDIS_MNEMONIC_XOR:
        return operands_[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
               operands_[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
               operands_[0].reg.value == operands_[1].reg.value &&
               enclosing_number(operands_[0].reg.value) == kX86Fp && is(StepKind::kClearFp);
      default:
        return false;
    }
  }

  const binary::X86Instruction& instruction_;
  const std::span<const ZydisDecodedOperand> operands_;
  const ZydisRegisterClass word_class_;
  X86Step step_;
};

}  // namespace

X86Step X86Step::decode(std::string_view code, bool is_32_bit) {
  return of(binary::X86Instruction(code, is_32_bit), is_32_bit);
}

uint8_t X86Step::number_of(ZydisRegister part) { return enclosing_number(part); }

X86Step X86Step::of(const binary::X86Instruction& instruction, bool is_32_bit) {
  return instruction.is_valid() ? StepDecoder(instruction, is_32_bit).decode()
                                : X86Step{.length = 1};
}

}  // namespace bpfsamp::unwind
