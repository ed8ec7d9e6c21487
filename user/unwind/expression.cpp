#include "unwind/expression.h"

#include <dwarf.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/byte_reader.h"

namespace bpfsamp::unwind {
namespace {

constexpr int kMaxSteps = 256;
constexpr size_t kMaxOperations = 64;

uint64_t first_operand(uint8_t atom, ByteReader& code) {
  switch (atom) {
      // clang-format off
    case DW_OP_const1u: case DW_OP_pick: case DW_OP_deref_size: return code.get<uint8_t>();
    case DW_OP_const1s: return code.get<int8_t>();
    case DW_OP_const2u: return code.get<uint16_t>();
    case DW_OP_const2s: case DW_OP_skip: case DW_OP_bra: return code.get<int16_t>();
    case DW_OP_const4u: return code.get<uint32_t>();
    case DW_OP_const4s: return code.get<int32_t>();
    case DW_OP_const8u: case DW_OP_const8s: case DW_OP_addr: return code.get<uint64_t>();
    case DW_OP_constu: case DW_OP_plus_uconst: case DW_OP_bregx: return code.uleb();
    case DW_OP_consts: return code.sleb();
    default: return 0;
      // clang-format on
  }
}

std::optional<uint64_t> combine(uint8_t atom, uint64_t left, uint64_t right) {
  const auto signed_left = static_cast<int64_t>(left);
  const auto signed_right = static_cast<int64_t>(right);
  switch (atom) {
      // clang-format off
    case DW_OP_plus: return left + right;
    case DW_OP_minus: return left - right;
    case DW_OP_mul: return left * right;
    case DW_OP_and: return left & right;
    case DW_OP_or: return left | right;
    case DW_OP_xor: return left ^ right;
    case DW_OP_shl: return right < 64 ? left << right : 0;
    case DW_OP_shr: return right < 64 ? left >> right : 0;
    case DW_OP_shra: return signed_left >> std::min<uint64_t>(right, 63);
    case DW_OP_eq: return left == right;
    case DW_OP_ne: return left != right;
    case DW_OP_lt: return signed_left < signed_right;
    case DW_OP_le: return signed_left <= signed_right;
    case DW_OP_gt: return signed_left > signed_right;
    case DW_OP_ge: return signed_left >= signed_right;
      // clang-format on
    case DW_OP_mod:
      return right == 0 ? std::nullopt : std::optional(left % right);
    case DW_OP_div:
      if (right == 0) return std::nullopt;
      return signed_right == -1 ? -left : signed_left / signed_right;
    default:
      return std::nullopt;
  }
}

class Machine {
 public:
  Machine(const Registers& registers, uint64_t cfa, StackCopy& stack)
      : registers_(registers), cfa_(cfa), stack_(stack) {}

  std::optional<uint64_t> run(const Expression& expression) {
    const Operation* next = expression.begin();
    for (int steps = 0; next != expression.end(); ++steps) {
      const Operation& op = *next++;
      if (op.atom != DW_OP_skip && op.atom != DW_OP_bra) {
        execute(op);
      } else if (op.atom == DW_OP_skip || pop() != 0) {
        next = std::ranges::find(expression, op.offset + 3 + op.first, &Operation::offset);
      }
      if (failed_ || steps == kMaxSteps) return std::nullopt;
    }
    const uint64_t result = pop();
    return failed_ ? std::nullopt : std::optional(result);
  }

 private:
  void push(std::optional<uint64_t> value) {
    failed_ |= !value || size_ == values_.size();
    if (!failed_ && value) values_[size_++] = *value;
  }
  uint64_t pop() {
    failed_ |= size_ == 0;
    return size_ == 0 ? 0 : values_[--size_];
  }
  void pick(uint64_t depth) {
    push(depth < size_ ? std::optional(values_[size_ - 1 - depth]) : std::nullopt);
  }
  // Moves the top below the `count` - 1 values under it.
  void sink(size_t count) {
    failed_ |= size_ < count;
    if (!failed_) std::rotate(&values_[size_ - count], &values_[size_ - 1], values_.data() + size_);
  }
  void push_register(uint64_t number, uint64_t offset) {
    const auto value = registers_.get(number);
    push(value ? std::optional(*value + offset) : std::nullopt);
  }

  void execute(const Operation& op) {
    if (op.atom >= DW_OP_lit0 && op.atom <= DW_OP_lit31) return push(op.atom - DW_OP_lit0);
    if (op.atom >= DW_OP_const1u && op.atom <= DW_OP_consts) return push(op.first);
    switch (op.atom) {
        // clang-format off
      case DW_OP_bregx: return push_register(op.first, op.second);
      case DW_OP_call_frame_cfa: return push(cfa_);
      case DW_OP_plus_uconst: return push(pop() + op.first);
      case DW_OP_deref: return push(stack_.read(pop()));
      case DW_OP_deref_size: return push(stack_.read(pop(), op.first));
      case DW_OP_neg: return push(-pop());
      case DW_OP_not: return push(~pop());
      case DW_OP_dup: return pick(0);
      case DW_OP_over: return pick(1);
      case DW_OP_pick: return pick(op.first);
      case DW_OP_swap: return sink(2);
      case DW_OP_rot: return sink(3);
      case DW_OP_drop: pop(); return;
      case DW_OP_nop: return;
        // clang-format on
      case DW_OP_abs: {
        const uint64_t value = pop();
        return push(static_cast<int64_t>(value) < 0 ? -value : value);
      }
      default: {
        const uint64_t right = pop();
        return push(combine(op.atom, pop(), right));
      }
    }
  }

  const Registers& registers_;
  uint64_t cfa_;
  StackCopy& stack_;
  std::array<uint64_t, 16> values_;
  size_t size_ = 0;
  bool failed_ = false;
};

}  // namespace

Expression decode_expression(std::string_view bytes, bool is_32_bit) {
  Expression expression;
  for (ByteReader code(bytes); !code.done();) {
    Operation op{.offset = bytes.size() - code.rest().size()};
    op.atom = code.get<uint8_t>();
    op.first = first_operand(op.atom, code);
    if (op.atom >= DW_OP_breg0 && op.atom <= DW_OP_breg31) {
      op.first = std::exchange(op.atom, DW_OP_bregx) - DW_OP_breg0;
    }
    if (op.atom == DW_OP_bregx) {
      op.first = host_number(op.first, is_32_bit);
      op.second = code.sleb();
    }
    if (code.failed() || expression.size() == kMaxOperations) return {};
    expression.push_back(op);
  }
  return expression;
}

std::optional<uint64_t> StackCopy::read(uint64_t at, size_t size) {
  const auto holds = [&](const StackPiece& piece) {
    return size <= std::min(sizeof at, piece.bytes.size()) &&
           at - piece.address <= piece.bytes.size() - size;
  };
  const StackPiece* piece = &near;
  if (!holds(near)) {
    const auto found = std::ranges::find_if(far, holds);
    if (found == far.end()) {
      missed = at;
      return std::nullopt;
    }
    piece = &*found;
  }
  uint64_t value = 0;
  memcpy(&value, piece->bytes.data() + (at - piece->address), size);
  return value;
}

std::optional<uint64_t> evaluate(const Expression& expression, const Registers& registers,
                                 uint64_t cfa, StackCopy& stack) {
  // Nearly all are "saved at an offset from the CFA".
  if (expression.size() == 3 && expression[0].atom == DW_OP_call_frame_cfa &&
      expression[1].atom == DW_OP_plus_uconst && expression[2].atom == DW_OP_deref) {
    return stack.read(cfa + expression[1].first);
  }
  return Machine(registers, cfa, stack).run(expression);
}

}  // namespace bpfsamp::unwind
