#include "binary/x86_instruction.h"

namespace bpfsamp::binary {

X86Instruction::X86Instruction(std::string_view code, bool is_32_bit) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder,
                   is_32_bit ? ZYDIS_MACHINE_MODE_LONG_COMPAT_32 : ZYDIS_MACHINE_MODE_LONG_64,
                   is_32_bit ? ZYDIS_STACK_WIDTH_32 : ZYDIS_STACK_WIDTH_64);
  ZydisDecoderContext context;
  is_valid_ = ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, &context, code.data(),
                                                         code.size(), &decoded_)) &&
              ZYAN_SUCCESS(ZydisDecoderDecodeOperands(&decoder, &context, &decoded_,
                                                      operands_.data(), decoded_.operand_count));
}

std::optional<uint64_t> X86Instruction::target(uint64_t own_address, size_t operand) const {
  ZyanU64 address = 0;
  if (operand >= decoded_.operand_count ||
      !ZYAN_SUCCESS(
          ZydisCalcAbsoluteAddress(&decoded_, &operands_[operand], own_address, &address)))
    return std::nullopt;
  return address;
}

std::optional<uint8_t> masks_used(std::string_view code) {
  if (code.empty()) return std::nullopt;
  uint8_t used = 0;
  while (!code.empty()) {
    const X86Instruction instruction(code, false);
    if (!instruction.is_valid()) return std::nullopt;
    for (const ZydisDecodedOperand& operand : instruction.operands()) {
      if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER ||
          ZydisRegisterGetClass(operand.reg.value) != ZYDIS_REGCLASS_MASK)
        continue;
      // In that place, k0 stands for no mask.
      if (operand.encoding != ZYDIS_OPERAND_ENCODING_MASK || operand.reg.value != ZYDIS_REGISTER_K0)
        used |= 1U << (operand.reg.value - ZYDIS_REGISTER_K0);
    }
    code.remove_prefix(instruction->length);
  }
  return used;
}

}  // namespace bpfsamp::binary
