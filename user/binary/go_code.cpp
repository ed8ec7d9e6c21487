#include "binary/go_code.h"

#include <elf.h>

#include "base/byte_reader.h"

namespace bpfsamp::binary {
namespace {

// "cmp 16(%r14), %rsp" or "..., %r12", then "jbe", then "push %rbp" or "sub $SIZE, %rsp".
uint64_t x86_stack_check_size(std::string_view code) {
  const size_t compare = code.find("\x3b\x66\x10");
  if (compare == std::string_view::npos) return 0;
  const std::string_view jump = code.substr(compare + 3);
  const size_t jump_size = jump.starts_with('\x76') ? 2 : jump.starts_with("\x0f\x86") ? 6 : 0;
  if (jump_size == 0 || jump_size > jump.size()) return 0;
  const std::string_view last = jump.substr(jump_size);
  const bool moves_sp = last == "\x55" || (last.size() == 4 && last.starts_with("\x48\x83")) ||
                        (last.size() == 7 && last.starts_with("\x48\x81"));
  return moves_sp ? code.size() - last.size() : 0;
}

// From "ldr x16, [x28, #16]" to "b.ls".
uint64_t arm64_stack_check_size(std::string_view code) {
  ByteReader reader(code);
  if (reader.get<uint32_t>() != 0xf9400b90) return 0;
  while (!reader.done()) {
    if ((reader.get<uint32_t>() & 0xff00001f) == 0x54000009)
      return code.size() - reader.rest().size();
  }
  return 0;
}

// Where the first such instruction ends.
std::optional<uint64_t> end_of_x86(uint16_t machine, std::string_view code,
                                   std::string_view instruction) {
  const size_t at = machine == EM_X86_64 ? code.find(instruction) : std::string_view::npos;
  if (at == std::string_view::npos) return std::nullopt;
  return at + instruction.size();
}

}  // namespace

uint64_t go_stack_check_size(uint16_t machine, std::string_view code) {
  if (machine == EM_X86_64) return x86_stack_check_size(code);
  return machine == EM_AARCH64 ? arm64_stack_check_size(code) : 0;
}

std::optional<uint64_t> go_code_before_switch(uint16_t machine, std::string_view morestack) {
  return end_of_x86(machine, morestack, "\x48\x8b\x63\x38");  // mov g.sched.sp(%rbx), %rsp
}

std::optional<uint32_t> go_curg_offset(uint16_t machine, std::string_view systemstack) {
  const auto operand = end_of_x86(machine, systemstack, "\x48\x3b\x83");  // cmp m.curg(%rbx), %rax
  if (!operand) return std::nullopt;
  const auto offset = ByteReader(systemstack.substr(*operand)).get<uint32_t>();
  return offset != 0 && offset < 1024 ? std::optional(offset) : std::nullopt;
}

}  // namespace bpfsamp::binary
