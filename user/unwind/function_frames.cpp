#include "unwind/function_frames.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdlib>

#include "base/arch.h"

namespace bpfsamp::unwind {
namespace {

constexpr size_t kMaxOperations = 64;

// libdw takes call-frame information only from an ELF file, so the entry is wrapped in one.
std::string wrap_in_elf(const binary::FrameEntry& entry) {
  struct Front {
    Elf64_Ehdr header;
    std::array<Elf64_Shdr, 3> sections;
    std::array<char, 16> names;
  };
  const Front front{
      .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                             EV_CURRENT},
                 .e_type = ET_DYN,
                 .e_machine = kHostMachine,
                 .e_version = EV_CURRENT,
                 .e_shoff = offsetof(Front, sections),
                 .e_ehsize = sizeof(Elf64_Ehdr),
                 .e_shentsize = sizeof(Elf64_Shdr),
                 .e_shnum = 3,
                 .e_shstrndx = 1},
      .sections = {{{},
                    {.sh_type = SHT_STRTAB, .sh_offset = offsetof(Front, names), .sh_size = 16},
                    {.sh_name = 1,
                     .sh_type = SHT_PROGBITS,
                     .sh_addr = entry.section_address,
                     .sh_offset = sizeof(Front),
                     .sh_size = entry.section.size()}}},
      .names = {"\0.eh_frame"}};
  return std::string(reinterpret_cast<const char*>(&front), sizeof front) + entry.section;
}

// Spells every use of a register as DW_OP_bregx, and turns a place into the value that it holds.
Expression to_expression(std::span<const Dwarf_Op> ops, bool is_place) {
  if (ops.size() > kMaxOperations) return {};
  Expression expression;
  for (const Dwarf_Op& op : ops) {
    if (op.atom == DW_OP_stack_value) {
      is_place = false;
    } else if (op.atom == DW_OP_regx || (op.atom >= DW_OP_reg0 && op.atom <= DW_OP_reg31)) {
      return register_plus(op.atom == DW_OP_regx ? op.number : op.atom - DW_OP_reg0, 0);
    } else if (op.atom >= DW_OP_breg0 && op.atom <= DW_OP_breg31) {
      expression.push_back({DW_OP_bregx, uint64_t{op.atom} - DW_OP_breg0, op.number, op.offset});
    } else {
      expression.push_back({op.atom, op.number, op.number2, op.offset});
    }
  }
  if (is_place) expression.push_back({.atom = DW_OP_deref, .offset = ~uint64_t{0}});
  return expression;
}

struct RegisterRule {
  Expression value;  // Empty if the register is unchanged or undefined.
  bool undefined = false;
};

RegisterRule rule_of(Dwarf_Frame* frame, int number) {
  std::array<Dwarf_Op, 3> storage{};
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_frame_register(frame, number, storage.data(), &ops, &count) != 0) return {};
  if (count == 0) return {.undefined = ops != nullptr};
  return {to_expression({ops, count}, true)};
}

CfiRow to_row(Dwarf_Frame* frame, int return_column, bool is_signal) {
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_frame_cfa(frame, &ops, &count) != 0 || count == 0) return {};
  RegisterRule returns = rule_of(frame, return_column);
  if (returns.undefined) {
    // In a leaf, arm64 and POWER say nothing of the link register; libdw makes that "unchanged".
    return {CfiRow::Kind::kRoot};
  }
  if (returns.value.empty()) {
    if (kHostArch == Arch::kX86) return {};
    returns.value = register_plus(return_column, 0);
  }
  CfiRow row{is_signal ? CfiRow::Kind::kSignal : CfiRow::Kind::kTable,
             to_expression({ops, count}, false), std::move(returns.value)};

  row.saved.reserve(6);
  const auto note = [&](unsigned number) {
    Expression value = rule_of(frame, static_cast<int>(number)).value;
    const bool is_cfa = value.size() == 1 && value[0].atom == DW_OP_call_frame_cfa;
    if (!value.empty() && !(number == kSp && is_cfa)) {
      row.saved.emplace_back(number, std::move(value));
    }
  };
  for (unsigned number = 0; number < kGeneralRegisters; ++number) {
    if (is_signal || number == kSp || (kCalleeSaved >> number & 1) != 0) note(number);
  }
  if (is_signal && kHostArch == Arch::kPowerPc) note(kReturnColumn);
  return row;
}

// glibc's lazy binding on arm64 leaves the pair that the PLT pushed out of its CFA.
void include_plt_push(CfiRow& row) {
  constexpr uint64_t kPushed = 16;
  const auto is_slot = [](const Expression& value) {
    return value.size() == 3 && value[1].atom == DW_OP_plus_uconst;
  };
  Expression& returns = row.return_address;
  if (!is_slot(returns) || returns[1].first != 8 || row.cfa.size() != 1) return;
  row.cfa[0].second += kPushed;
  returns[1].first -= kPushed;
  for (auto& [number, value] : row.saved) {
    if (is_slot(value)) value[1].first -= kPushed;
  }
}

// The entry for x86's lazy-binding stubs computes the CFA from the pc. At one pc it is plain.
bool pin_to_address(CfiRow& row, uint64_t address) {
  const bool uses_pc = std::ranges::any_of(row.cfa, [](const Operation& op) {
    return op.atom == DW_OP_bregx && op.first == kReturnColumn;
  });
  if (kHostArch != Arch::kX86 || !uses_pc) return false;
  Registers registers;
  registers.set(kSp, 0);
  registers.set(kReturnColumn, address);
  StackCopy nothing;
  const auto offset = evaluate(row.cfa, registers, 0, nothing);
  if (offset) row.cfa = register_plus(kSp, static_cast<int64_t>(*offset));
  return offset.has_value();
}

}  // namespace

FunctionFrames::FunctionFrames(const binary::FrameEntry& entry)
    : start_(entry.start), end_(entry.end), image_(wrap_in_elf(entry)) {
  elf_version(EV_CURRENT);
  elf_ = elf_memory(image_.data(), image_.size());
  cfi_ = dwarf_getcfi_elf(elf_);
}

FunctionFrames::~FunctionFrames() {
  dwarf_cfi_end(cfi_);
  elf_end(elf_);
}

CfiSpan FunctionFrames::at(uint64_t address) const {
  Dwarf_Frame* found = nullptr;
  if (dwarf_cfi_addrframe(cfi_, address, &found) != 0) return {.end = end_};
  const std::unique_ptr<Dwarf_Frame, decltype(&free)> frame(found, free);
  Dwarf_Addr end = 0;
  bool is_signal = false;
  // Not the row's start, which libdw gets wrong after DW_CFA_restore_state.
  const int return_column = dwarf_frame_info(found, nullptr, &end, &is_signal);
  CfiSpan span{to_row(found, return_column, is_signal), end};
  if (kHostArch == Arch::kArm64) include_plt_push(span.row);
  if (pin_to_address(span.row, address)) span.end = address + 1;
  return span;
}

}  // namespace bpfsamp::unwind
