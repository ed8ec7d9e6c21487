#include "datatypes/x86_operation.h"

#include "binary/x86_instruction.h"

namespace bpfsamp::datatypes {
namespace {

using unwind::X86Step;

OperationKind kind_of(const ZydisDecodedInstruction& instruction) {
  if (instruction.meta.category == ZYDIS_CATEGORY_CMOV) return OperationKind::kSelect;
  if (instruction.meta.category == ZYDIS_CATEGORY_SETCC) return OperationKind::kFlag;
  if (instruction.meta.category == ZYDIS_CATEGORY_PUSH) return OperationKind::kPush;
  if (instruction.meta.category == ZYDIS_CATEGORY_POP) return OperationKind::kPop;
  if ((instruction.attributes &
       (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE)) != 0)
    return OperationKind::kRepeat;
  switch (instruction.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_CDQE:
      return OperationKind::kMove;
    case ZYDIS_MNEMONIC_LEA:
      return OperationKind::kAddress;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_INC:
      return OperationKind::kAdd;
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_DEC:
      return OperationKind::kSubtract;
    case ZYDIS_MNEMONIC_NEG:
      return OperationKind::kNegate;
    case ZYDIS_MNEMONIC_IMUL:
      return instruction.operand_count_visible == 3 ? OperationKind::kMultiply
                                                    : OperationKind::kOther;
    case ZYDIS_MNEMONIC_SHL:
      return OperationKind::kShiftLeft;
    case ZYDIS_MNEMONIC_SHR:
    case ZYDIS_MNEMONIC_SAR:
      return OperationKind::kShiftRight;
    case ZYDIS_MNEMONIC_AND:
      return OperationKind::kAnd;
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_XOR:
      return OperationKind::kTouchBits;
    default:
      return OperationKind::kOther;
  }
}

void read_memory(const binary::X86Instruction& instruction, size_t index, Operation& operation) {
  using Space = Operation::Memory::Space;
  const ZydisDecodedOperand& operand = instruction.operands()[index];
  Operation::Memory& memory = operation.memory;
  memory = {Space::kPlain,
            X86Step::number_of(operand.mem.base),
            X86Step::number_of(operand.mem.index),
            operand.mem.scale,
            operand.mem.type == ZYDIS_MEMOP_TYPE_VSIB,
            operand.mem.disp.value};
  if (operand.mem.base == ZYDIS_REGISTER_RIP) {
    memory.space = Space::kImage;
    memory.displacement =
        static_cast<int64_t>(instruction.target(operation.address, index).value_or(0));
  }
  if (operand.mem.segment == ZYDIS_REGISTER_FS) memory.space = Space::kThread;
  if (operand.mem.segment == ZYDIS_REGISTER_GS) memory.space = Space::kUnknown;
  operation.reads |= bit_of(memory.base) | bit_of(memory.index);
  if (operand.mem.type == ZYDIS_MEMOP_TYPE_AGEN) return;
  operation.access_size = operand.size / 8;
  operation.is_float = operand.element_type == ZYDIS_ELEMENT_TYPE_FLOAT32 ||
                       operand.element_type == ZYDIS_ELEMENT_TYPE_FLOAT64;
  operation.direction = static_cast<Direction>(
      ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0 ? kRead : kNoAccess) |
      ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0 ? kWrite : kNoAccess));
}

Operation::Operand read_operand(const binary::X86Instruction& instruction, size_t index,
                                Operation& operation) {
  const ZydisDecodedOperand& operand = instruction.operands()[index];
  const auto size = static_cast<uint8_t>(operand.size / 8);
  if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
    operation.number = operand.imm.value.s;
    return {OperandKind::kNumber, kNoRegister, size};
  }
  if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY && index < instruction->operand_count_visible) {
    read_memory(instruction, index, operation);
    return {OperandKind::kMemory, kNoRegister, size};
  }
  const uint8_t reg = operand.type == ZYDIS_OPERAND_TYPE_REGISTER
                          ? X86Step::number_of(operand.reg.value)
                          : kNoRegister;
  if (reg == kNoRegister) return {};
  if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0) operation.reads |= bit_of(reg);
  if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) operation.writes |= bit_of(reg);
  const bool is_high_byte =
      operand.reg.value >= ZYDIS_REGISTER_AH && operand.reg.value <= ZYDIS_REGISTER_BH;
  return is_high_byte ? Operation::Operand{}
                      : Operation::Operand{OperandKind::kRegister, reg, size};
}

}  // namespace

Operation Operation::decode(std::string_view code, uint64_t address) {
  const binary::X86Instruction instruction(code, false);
  Operation operation{address, X86Step::of(instruction, false)};
  if (!instruction.is_valid() || operation.step.kind == X86Step::Kind::kPadding) return operation;
  operation.kind = kind_of(*instruction.operator->());
  for (size_t index = 0; index < instruction.operands().size(); ++index) {
    const Operand operand = read_operand(instruction, index, operation);
    if (index < 2) (index == 0 ? operation.target : operation.source) = operand;
  }
  const ZydisMnemonic mnemonic = instruction->mnemonic;
  const bool is_with_itself =
      operation.target.reg != kNoRegister && operation.target.reg == operation.source.reg;
  if (mnemonic == ZYDIS_MNEMONIC_INC || mnemonic == ZYDIS_MNEMONIC_DEC) {
    operation.source = {OperandKind::kNumber};
    operation.number = 1;
  } else if (is_with_itself && (mnemonic == ZYDIS_MNEMONIC_XOR || mnemonic == ZYDIS_MNEMONIC_SUB)) {
    operation.kind = Kind::kMove;
    operation.source = {OperandKind::kNumber};
  }
  return operation;
}

}  // namespace bpfsamp::datatypes
