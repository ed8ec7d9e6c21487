#include "unwind/cfi_program.h"

#include <dwarf.h>

#include <algorithm>

#include "base/arch.h"

namespace bpfsamp::unwind {
namespace {

constexpr size_t kMaxRememberedStates = 64;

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

// The entry for x86's lazy-binding stubs computes the CFA from the pc.
bool uses_pc(const Expression& cfa) {
  return kHostArch == Arch::kX86 && std::ranges::any_of(cfa, [](const Operation& op) {
           return op.atom == DW_OP_bregx && op.first == kReturnColumn;
         });
}

// At one pc it is plain.
void pin_to_address(Expression& cfa, uint64_t address) {
  Registers registers;
  registers.set(kSp, 0);
  registers.set(kReturnColumn, address);
  StackCopy nothing;
  if (const auto offset = evaluate(cfa, registers, 0, nothing)) {
    cfa = register_plus(kSp, static_cast<int64_t>(*offset));
  }
}

}  // namespace

uint64_t CfiProgram::on_host(uint64_t number) const { return host_number(number, cie_->is_32_bit); }

unsigned CfiProgram::column(uint64_t number) const {
  if (number < kGeneralRegisters) return number;
  return kGeneralRegisters + (number == kReturnColumn                  ? 0
                              : number == on_host(cie_->return_column) ? 1
                                                                       : 2);
}

int64_t CfiProgram::scaled(uint64_t offset) const {
  return static_cast<int64_t>(offset * cie_->data_alignment);
}

void CfiProgram::set(uint64_t number, How how, int64_t value) {
  state_.rules[column(on_host(number))] = {how, 0, {value}};
}

void CfiProgram::set_expression(How how) {
  RegisterRule& rule = state_.rules[column(on_host(code_.uleb()))];
  const std::string_view bytes = code_.take(code_.uleb());
  rule = {how, static_cast<uint32_t>(bytes.size()), {.expression = bytes.data()}};
}

uint64_t CfiProgram::execute() {
  const auto op = code_.get<uint8_t>();
  const unsigned operand = op & 0x3f;
  const auto with_register = [this](How how, auto read_value) {
    const uint64_t number = code_.uleb();
    set(number, how, read_value());
  };
  const auto unsigned_offset = [this] { return scaled(code_.uleb()); };
  const auto signed_offset = [this] { return scaled(code_.sleb()); };
  const auto restore = [this](uint64_t number) {
    const unsigned at = column(on_host(number));
    state_.rules[at] = initial_.rules[at];
  };
  const auto set_cfa_register = [this] {
    state_.cfa_register = on_host(code_.uleb());
    state_.cfa_expression = {};
  };
  switch (op < 0x40 ? op : op & 0xc0) {
      // clang-format off
    case DW_CFA_advance_loc: return operand;
    case DW_CFA_advance_loc1: return code_.get<uint8_t>();
    case DW_CFA_advance_loc2: return code_.get<uint16_t>();
    case DW_CFA_advance_loc4: return code_.get<uint32_t>();
    case DW_CFA_offset: set(operand, How::kAtOffset, unsigned_offset()); break;
    case DW_CFA_offset_extended: with_register(How::kAtOffset, unsigned_offset); break;
    case DW_CFA_offset_extended_sf: with_register(How::kAtOffset, signed_offset); break;
    case DW_CFA_GNU_negative_offset_extended:
      with_register(How::kAtOffset, [this] { return scaled(-code_.uleb()); }); break;
    case DW_CFA_val_offset: with_register(How::kOffset, unsigned_offset); break;
    case DW_CFA_val_offset_sf: with_register(How::kOffset, signed_offset); break;
    case DW_CFA_register: with_register(How::kInRegister, [this] { return on_host(code_.uleb()); }); break;
    case DW_CFA_expression: set_expression(How::kAtExpression); break;
    case DW_CFA_val_expression: set_expression(How::kExpression); break;
    case DW_CFA_undefined: set(code_.uleb(), How::kUndefined); break;
    case DW_CFA_same_value: set(code_.uleb(), How::kSame); break;
    case DW_CFA_restore: restore(operand); break;
    case DW_CFA_restore_extended: restore(code_.uleb()); break;
    case DW_CFA_def_cfa_register: set_cfa_register(); break;
    case DW_CFA_def_cfa: set_cfa_register(); [[fallthrough]];
    case DW_CFA_def_cfa_offset: state_.cfa_offset = static_cast<int64_t>(code_.uleb()); break;
    case DW_CFA_def_cfa_sf: set_cfa_register(); [[fallthrough]];
    case DW_CFA_def_cfa_offset_sf: state_.cfa_offset = signed_offset(); break;
    case DW_CFA_def_cfa_expression: state_.cfa_expression = code_.take(code_.uleb()); break;
    case DW_CFA_GNU_args_size: code_.uleb(); break;
    case DW_CFA_nop:
    case DW_CFA_AARCH64_negate_ra_state: break;  // Signatures are masked off every return address.
      // clang-format on
    case DW_CFA_remember_state:
      if (remembered_.size() == kMaxRememberedStates) code_.fail();
      remembered_.push_back(state_);
      break;
    case DW_CFA_restore_state:
      if (remembered_.empty()) {
        code_.fail();
        break;
      }
      state_ = remembered_.back();
      remembered_.pop_back();
      break;
    default:
      code_.fail();
  }
  return 0;
}

void CfiProgram::start(const binary::FrameEntry& entry) {
  remembered_.clear();
  if (!is_cie_whole_ || cie_ != *entry.cie) {
    cie_ = *entry.cie;
    state_ = initial_ = {};
    for (code_ = ByteReader(cie_->instructions); !code_.done();) execute();
    initial_ = state_;
    is_cie_whole_ = !code_.failed();
  }
  state_ = initial_;
  if (is_cie_whole_) code_ = ByteReader(entry.instructions);
  row_end_ = entry.start;
  function_end_ = entry.end;
}

uint64_t CfiProgram::advance_to(uint64_t address) {
  while (row_end_ <= address && !code_.done()) row_end_ += execute() * cie_->code_alignment;
  if (row_end_ <= address || row_end_ > function_end_) row_end_ = function_end_;
  return row_end_;
}

// Empty if the register is unchanged or undefined.
Expression CfiProgram::value_of(uint64_t number) const {
  const RegisterRule& rule = state_.rules[column(number)];
  const Operation cfa{.atom = DW_OP_call_frame_cfa, .offset = ~uint64_t{0}};
  switch (rule.how) {
    case How::kSame:
    case How::kUndefined:
      return {};
    case How::kAtOffset:
      return stored_at_cfa(rule.number);
    case How::kOffset:
      if (rule.number == 0) return {cfa};
      return {cfa, {DW_OP_plus_uconst, static_cast<uint64_t>(rule.number)}};
    case How::kInRegister:
      return register_plus(rule.number, 0);
    case How::kAtExpression:
    case How::kExpression:
      break;
  }
  Expression value = decode_expression({rule.expression, rule.size}, cie_->is_32_bit);
  if (value.empty()) return value;
  value.push_back(cfa);  // It starts with that on its stack.
  std::rotate(value.begin(), value.end() - 1, value.end());
  if (rule.how == How::kAtExpression) value.push_back({.atom = DW_OP_deref, .offset = rule.size});
  return value;
}

CfiSpan CfiProgram::row(uint64_t address) const {
  CfiSpan span{.end = row_end_};
  if (code_.failed()) return span;
  if (state_.rules[column(on_host(cie_->return_column))].how == How::kUndefined) {
    return {{CfiRow::Kind::kRoot}, row_end_};
  }
  const bool is_signal = cie_->is_signal_frame;
  CfiRow row{is_signal ? CfiRow::Kind::kSignal : CfiRow::Kind::kTable,
             decode_expression(state_.cfa_expression, cie_->is_32_bit),
             value_of(on_host(cie_->return_column))};
  row.is_32_bit = cie_->is_32_bit;
  if (state_.cfa_expression.empty() && state_.cfa_register < kGeneralRegisters) {
    row.cfa = register_plus(state_.cfa_register, state_.cfa_offset);
  }
  // In a leaf, arm64 and POWER say nothing of the link register.
  if (row.return_address.empty() && kHostArch != Arch::kX86) {
    row.return_address = register_plus(cie_->return_column, 0);
  }
  if (row.cfa.empty() || row.return_address.empty()) return span;

  const auto note = [&](unsigned number) {
    Expression value = value_of(number);
    const bool is_cfa = value.size() == 1 && value[0].atom == DW_OP_call_frame_cfa;
    if (!value.empty() && !(number == kSp && is_cfa))
      row.saved.emplace_back(number, std::move(value));
  };
  for (unsigned number = 0; number < kGeneralRegisters; ++number) {
    if (is_signal || number == kSp || is_callee_saved(number, row.is_32_bit)) note(number);
  }
  if (is_signal && kHostArch == Arch::kPowerPc) note(kReturnColumn);
  if (kHostArch == Arch::kArm64) include_plt_push(row);
  if (uses_pc(row.cfa)) {
    pin_to_address(row.cfa, address);
    span.end = address + 1;
  }
  span.row = std::move(row);
  return span;
}

CfiProgram::RuleKey CfiProgram::rule_key() const {
  const RegisterRule& returns = state_.rules[column(on_host(cie_->return_column))];
  const RegisterRule& fp = state_.rules[kFp];
  if (code_.failed() || !state_.cfa_expression.empty() || cie_->is_signal_frame ||
      state_.rules[kSp].how != How::kSame || returns.how >= How::kAtExpression ||
      fp.how >= How::kAtExpression) {
    return kUnusual;
  }
  const uint64_t offset = state_.cfa_offset;
  const uint64_t return_number = returns.number + 4096;
  const uint64_t fp_number = fp.number + 4096;
  if ((state_.cfa_register >> 5 | cie_->return_column >> 7 | offset >> 20 |
       (return_number | fp_number) >> 13) != 0)
    return kUnusual;
  return state_.cfa_register << 59 | cie_->return_column << 52 | offset << 32 |
         static_cast<uint64_t>(returns.how) << 29 | return_number << 16 |
         static_cast<uint64_t>(fp.how) << 13 | fp_number;
}

bool CfiProgram::depends_on_address() const {
  return uses_pc(decode_expression(state_.cfa_expression, cie_->is_32_bit));
}

}  // namespace bpfsamp::unwind
