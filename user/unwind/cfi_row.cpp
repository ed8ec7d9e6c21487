#include "unwind/cfi_row.h"

#include <dwarf.h>

#include <algorithm>

#include "base/arch.h"

namespace bpfsamp::unwind {
namespace {

constexpr unsigned kFromCfa = ~0U;
constexpr unwind_rule kAskUserspace{.kind = RULE_ASK};

// base + offset, or the word stored there plus `addend`.
struct Operand {
  unsigned base = 0;
  int64_t offset = 0;
  bool stored = false;
  int64_t addend = 0;
};

std::optional<Operand> as_operand(const Expression& expression) {
  std::optional<Operand> operand;
  for (const Operation& op : expression) {
    if (operand && operand->stored && op.atom != DW_OP_plus_uconst) return std::nullopt;
    if (op.atom == DW_OP_call_frame_cfa) {
      operand = Operand{kFromCfa};
    } else if (op.atom == DW_OP_bregx) {
      operand = Operand{static_cast<unsigned>(op.first), static_cast<int64_t>(op.second)};
    } else if (operand && op.atom == DW_OP_plus_uconst) {
      int64_t& sum = operand->stored ? operand->addend : operand->offset;
      sum = static_cast<int64_t>(sum + op.first);
    } else if (operand && op.atom == DW_OP_deref) {
      operand->stored = true;
    } else {
      return std::nullopt;
    }
  }
  return operand;
}

std::optional<int16_t> as_slot(const std::optional<Operand>& operand, unsigned base) {
  if (!operand || !operand->stored || operand->addend != 0 || operand->base != base ||
      operand->offset <= -SLOT_UNSAVED || operand->offset >= SLOT_UNSAVED) {
    return std::nullopt;
  }
  return static_cast<int16_t>(operand->offset);
}

const Expression* saved_value(const CfiRow& row, unsigned number) {
  for (const auto& [saved, value] : row.saved) {
    if (saved == number) return &value;
  }
  return nullptr;
}

// For a frame too large for its slots to count from the CFA.
unwind_rule large_frame_rule(const CfiRow& row, const Operand& cfa) {
  const auto slot = [&](const Expression* value) {
    auto operand = value != nullptr ? as_operand(*value) : std::nullopt;
    if (operand)
      operand->offset = static_cast<int64_t>(operand->offset + static_cast<uint64_t>(cfa.offset));
    return as_slot(operand, kFromCfa);
  };
  const Expression* fp = saved_value(row, kFp);
  const auto return_slot = slot(&row.return_address);
  const auto fp_slot = fp != nullptr ? slot(fp) : int16_t{SLOT_UNSAVED};
  if (kHostArch != Arch::kArm64 || !return_slot || !fp_slot ||
      (fp != nullptr && std::abs(*return_slot - *fp_slot) > MAX_SLOT_SPREAD)) {
    return kAskUserspace;
  }
  return {.cfa_offset = static_cast<int32_t>(cfa.offset),
          .return_slot = *return_slot,
          .fp_slot = *fp_slot,
          .kind = static_cast<uint8_t>(cfa.base == kSp ? RULE_LARGE_SP : RULE_LARGE_FP)};
}

std::optional<rule_kind> kind_of(const CfiRow& row, const Operand& cfa) {
  if (cfa.offset != static_cast<int32_t>(cfa.offset) ||
      cfa.addend != static_cast<int16_t>(cfa.addend)) {
    return std::nullopt;
  }
  if (row.kind == CfiRow::Kind::kSignal) {
    // Elsewhere the interrupted frame may need its link register, which the kernel does not fetch.
    if (kHostArch == Arch::kX86 && cfa.stored && cfa.addend == 0 && cfa.base == kSp)
      return RULE_SIGNAL;
    return std::nullopt;
  }
  if (saved_value(row, kSp) != nullptr) return std::nullopt;
  if (row.kind == CfiRow::Kind::kClone) return RULE_CLONE;
  if (cfa.base == kSp) return cfa.stored ? RULE_STORED : RULE_SP;
  if (kHostArch == Arch::kX86 && cfa.base != kFp && cfa.base < kGeneralRegisters && !cfa.stored) {
    return is_callee_saved(cfa.base, row.is_32_bit) ? RULE_REGISTER : RULE_SCRATCH;
  }
  if (cfa.base != kFp || cfa.addend != 0) return std::nullopt;
  if (cfa.stored) return RULE_REALIGN;
  return row.kind == CfiRow::Kind::kGoGuess ? RULE_GUESS : RULE_FP;
}

}  // namespace

Expression register_plus(unsigned number, int64_t offset) {
  return {{DW_OP_bregx, number, static_cast<uint64_t>(offset)}};
}

Expression stored_at(unsigned number, int64_t offset) {
  return {register_plus(number, offset).front(), {DW_OP_deref}};
}

Expression stored_at_cfa(int64_t offset) {
  return {
      {DW_OP_call_frame_cfa}, {DW_OP_plus_uconst, static_cast<uint64_t>(offset)}, {DW_OP_deref}};
}

CfiRow frameless(int64_t pushed) {
  if (kHostArch == Arch::kX86) {
    return {CfiRow::Kind::kTable, register_plus(kSp, pushed + 8), stored_at_cfa(-8)};
  }
  return {CfiRow::Kind::kTable, register_plus(kSp, pushed), register_plus(kReturnColumn, 0)};
}

CfiRow frame_pointer_guess(CfiRow::Kind kind, bool is_32_bit) {
  if (is_32_bit)
    return {kind, register_plus(kFp, 8), stored_at_cfa(-4), {{kFp, stored_at_cfa(-8)}}, true};
  // POWER's ABI demands a chain through sp. Go does not keep it.
  if (kHostArch == Arch::kPowerPc) {
    if (kind == CfiRow::Kind::kGoGuess) return {};
    return {kind, stored_at(kSp, 0), stored_at_cfa(16)};
  }
  constexpr int64_t kCfa = 16 + (kHostArch == Arch::kArm64 ? INEXACT_SP : 0);
  return {kind, register_plus(kFp, kCfa), stored_at_cfa(8 - kCfa), {{kFp, stored_at_cfa(-kCfa)}}};
}

CfiRow signal_frame(const std::function<int64_t(unsigned number)>& offset_of) {
  const auto saved = [&](unsigned number) { return stored_at(kSp, offset_of(number)); };
  CfiRow row{CfiRow::Kind::kSignal, saved(kSp), saved(kGeneralRegisters)};
  for (unsigned number = 0; number < kGeneralRegisters; ++number) {
    row.saved.emplace_back(number, saved(number));
  }
  return row;
}

unwind_rule simplify(const CfiRow& row, bool follows_bx) {
  if (row.kind == CfiRow::Kind::kMadeUpRoot) return {.kind = RULE_ROOT, .origin = RULE_ASSUMED};
  if (row.kind == CfiRow::Kind::kRoot) return {.kind = RULE_ROOT};
  if (row.kind == CfiRow::Kind::kNone) return {.kind = RULE_STOP};
  const auto cfa = as_operand(row.cfa);
  if (row.kind == CfiRow::Kind::kGoroutine && cfa) {
    return {.cfa_offset = static_cast<int32_t>(cfa->offset),
            .kind = RULE_GOROUTINE,
            .base_register = static_cast<uint8_t>(pt_regs_index(cfa->base))};
  }
  const auto kind = cfa ? kind_of(row, *cfa) : std::nullopt;
  if (!cfa || !kind) return kAskUserspace;

  const bool slots_by_base = kind == RULE_REALIGN || kind == RULE_SIGNAL;
  const unsigned origin = slots_by_base ? cfa->base : kFromCfa;
  const auto slot_of = [&](unsigned number) -> std::optional<int16_t> {
    const Expression* value = saved_value(row, number);
    if (value == nullptr) return SLOT_UNSAVED;
    return value->empty() ? int16_t{SLOT_LOST} : as_slot(as_operand(*value), origin);
  };
  const std::optional<int16_t> fp_slot = slot_of(kFp);
  auto return_slot = as_slot(as_operand(row.return_address), origin);
  if (kind == RULE_REALIGN && kHostArch == Arch::kX86 && fp_slot == 0) {
    return_slot = row.is_32_bit ? 4 : 8;  // GCC pushes a copy of it above the saved fp.
  } else if (kHostArch != Arch::kX86 && row.return_address == register_plus(kReturnColumn, 0)) {
    return_slot = SLOT_UNSAVED;
  }
  if (!fp_slot || !return_slot) return cfa->stored ? kAskUserspace : large_frame_rule(row, *cfa);

  std::vector<int64_t> words;
  if (slots_by_base) words.push_back(cfa->offset);
  if (*fp_slot != SLOT_UNSAVED && *fp_slot != SLOT_LOST) words.push_back(*fp_slot);
  if (*return_slot != SLOT_UNSAVED) words.push_back(*return_slot);
  if (!words.empty() && std::ranges::max(words) - std::ranges::min(words) > MAX_SLOT_SPREAD) {
    return kAskUserspace;
  }
  const bool is_derived = row.kind == CfiRow::Kind::kDerived;
  const int16_t bx_slot = follows_bx || is_derived ? slot_of(kX86Bx).value_or(0) : int16_t{0};
  const bool reads_register = kind >= RULE_REGISTER;
  return {.cfa_offset = static_cast<int32_t>(cfa->offset),
          .return_slot = *return_slot,
          .fp_slot = *fp_slot,
          .addend = static_cast<int16_t>(cfa->addend),
          .bx_slot = bx_slot == SLOT_LOST ? int16_t{0} : bx_slot,
          .kind = static_cast<uint8_t>(*kind),
          .origin = static_cast<uint8_t>(is_derived                         ? RULE_DERIVED
                                         : row.kind == CfiRow::Kind::kGuess ? RULE_ASSUMED
                                                                            : RULE_FROM_TABLE),
          .base_register = static_cast<uint8_t>(
              reads_register ? pt_regs_index(kind == RULE_CLONE ? 0 : cfa->base) : 0),
          .is_32_bit = row.is_32_bit};
}

bool keeps_frame_pointer(const unwind_rule& rule) {
  if (kHostArch == Arch::kPowerPc) {
    // Every frame that is not empty begins with the link to its caller's.
    return rule.return_slot == 16 && (rule.kind != RULE_SP || rule.cfa_offset > 0);
  }
  if (rule.return_slot != rule.fp_slot + 8 || rule.is_32_bit != 0) return false;
  if (rule.kind == RULE_REALIGN || rule.kind == RULE_LARGE_FP) return rule.fp_slot == 0;
  // On arm64, tables go on describing the frame by sp although fp points at the saved pair.
  if (rule.kind == RULE_SP) return kHostArch == Arch::kArm64;
  return (rule.kind == RULE_FP || rule.kind == RULE_GUESS) && rule.cfa_offset + rule.fp_slot == 0;
}

}  // namespace bpfsamp::unwind
