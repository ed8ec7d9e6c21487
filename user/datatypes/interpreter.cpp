#include "datatypes/interpreter.h"

#include <algorithm>
#include <bit>

#include "unwind/registers.h"

namespace bpfsamp::datatypes {
namespace {

using Base = Value::Base;
using unwind::kX86Fp;
using unwind::kX86Sp;

constexpr uint8_t kAx = 0;
constexpr uint8_t kDx = 1;
constexpr std::array<uint8_t, 6> kArgumentRegisters{5, 4, 1, 2, 8, 9};

// Only a byte is set, but the rest is cleared before it serves as an index.
constexpr Value kFlag{.is_pair = true};

Value number(int64_t value) { return Value::exact(Base::kZero, value); }

Value unlinked(Value value) {
  value.link = {};
  return value;
}

}  // namespace

Interpreter::Interpreter(Program& program, const FunctionFacts& function, const FlowGraph& graph,
                         Budget& budget)
    : program_(program),
      function_(function),
      facts_(program.layout, program.types, function, graph, budget) {
  for (const Operation& operation : graph.operations())
    results_.push_back(operation.is_call() ? program.callee_of(operation, function).result
                                           : Value{});
  flow.accessed.resize(results_.size());
  flow.masks.resize(results_.size());
}

void Interpreter::link_registers() {
  for (uint32_t reg = 0; reg < state.registers.size(); ++reg) {
    Value::Link& link = state.registers[reg].link;
    if (link.origin == 0) link = {origin_for(reg, true)};
  }
}

uint32_t Interpreter::origin_for(uint32_t reg, bool is_before) const {
  return 1 + (at * 32) + (is_before ? 16 : 0) + reg;
}

// As a pointer into an object, if it is one.
Value Interpreter::typed(const Value& value) {
  if (value.is_object() || value.is_number() || !follows_types) return value;
  if (value.base != Base::kFrame) return program_.variable_at(value);
  return facts_.variable_at(
      value, at, state, function_.counts_from_settled_sp ? settled_sp : state.registers[kX86Sp]);
}

Value Interpreter::either(const Value& one, const Value& other) {
  const Value first = unlinked(one);
  const Value second = unlinked(other);
  if (first == second || (second == number(0) && !first.is_number())) return first;
  if (first == number(0) && !second.is_number()) return second;
  if (first.is_number() && second.is_number())
    return second == Value{} ? second : first.or_else(second);
  if (!first.is_object() && first.base == second.base && first.id == second.id &&
      first.offset == second.offset)
    return first.or_else(second);
  return program_.layout.either(typed(first), typed(second));
}

// An exact address in the frame stays one: LiveFacts finds its variable when it is used.
Value Interpreter::refined(const Value& known, const Value& declared, int64_t displacement) {
  if (known.is_exact(Base::kFrame) || !declared.is_object()) return known;
  return program_.layout.both(typed(known), declared, displacement, false);
}

void Interpreter::apply_facts() {
  for (uint16_t left = facts_.described(at); left != 0; left &= left - 1) {
    const int reg = std::countr_zero(left);
    const Value declared = facts_.pointer_in(reg, at, 0);
    if (unlinked(state.registers[reg]) == declared) continue;
    state.describe(reg, declared, [this](const Value& known, const Value& told) {
      return refined(known, told, 0);
    });
  }
}

Value Interpreter::constant(int64_t value) const {
  return program_.image.is_absolute_address(value) ? Value::exact(Base::kImage, value)
                                                   : number(value);
}

// An index counts from the variable whose address it meets, whatever is added later.
Value Interpreter::sum(const Value& one, const Value& other) {
  const auto term = [this](const Value& own, const Value& added) {
    return program_.layout.without_steps(
        own.is_exact(Base::kImage) && added.stride != 0 ? typed(own) : own);
  };
  return term(one, other).plus(term(other, one));
}

Value Interpreter::address_of(const Operation& operation) {
  using Space = Operation::Memory::Space;
  const Operation::Memory& memory = operation.memory;
  if (memory.space == Space::kUnknown) return {};
  if (memory.space == Space::kImage) return Value::exact(Base::kImage, memory.displacement);
  Value address = memory.base == kNoRegister ? number(0) : state.registers[memory.base];
  if (address.is_object() && operation.direction != kNoAccess && memory.index == kNoRegister)
    address = refined(address, facts_.pointer_in(memory.base, at, memory.displacement),
                      memory.displacement);
  if (memory.has_vector_index) address = sum(address, Value{}.times(memory.scale));
  if (memory.index != kNoRegister)
    address = sum(address, state.registers[memory.index].times(memory.scale));
  if (memory.space == Space::kThread)
    return address.plus(Value::exact(Base::kThread, memory.displacement));
  return sum(address, constant(memory.displacement));
}

Value Interpreter::load(const Value& address) {
  if (address.is_exact(Base::kThread) && address.offset == 0) return unlinked(address);
  const Value variable = typed(address);
  const Value declared = program_.layout.loaded_from(variable);
  if (declared.is_object()) return declared;
  if (address.is_exact(Base::kFrame)) return state.slot(address);
  if (!address.is_exact(Base::kImage) || variable.is_object()) return {};
  const std::optional<uint64_t> pointer = program_.image.fixed_pointer(address.offset);
  return pointer ? Value::exact(Base::kImage, static_cast<int64_t>(*pointer)) : Value{};
}

// Part of a register can be an index, but not a pointer.
Value Interpreter::read(const Operation& operation, const Operand& operand, const Value& address) {
  switch (operand.kind) {
    case Operand::Kind::kNumber:
      return constant(operation.number);
    case Operand::Kind::kMemory:
      return operand.size == kWord ? load(address) : Value{};
    case Operand::Kind::kRegister: {
      const Value& value = state.registers[operand.reg];
      return operand.size == kWord || (operand.size == 4 && value.is_number()) ||
                     unlinked(value) == kFlag
                 ? value
                 : Value{};
    }
    default:
      return {};
  }
}

Value Interpreter::compute(const Operation& operation, const Value& address) {
  const auto target = [&] { return read(operation, operation.target, address); };
  const auto source = [&] { return read(operation, operation.source, address); };
  const bool has_number = operation.source.kind == Operand::Kind::kNumber;
  switch (operation.kind) {
    case Kind::kMove:
      return source();
    case Kind::kSelect:
      return either(target(), source());
    case Kind::kFlag:
      return kFlag;
    case Kind::kAddress:
      return address;
    case Kind::kAdd:
      return sum(target(), source());
    case Kind::kSubtract: {
      const Value taken = source();
      return taken.is_number() ? sum(target(), taken.times(-1)) : Value{};
    }
    case Kind::kNegate:
      return target().times(-1);
    case Kind::kMultiply:
      return source().times(operation.number);
    case Kind::kShiftLeft:
      return has_number ? target().times(int64_t{1} << (operation.number & 31)) : Value{};
    case Kind::kTouchBits:
      return has_number && operation.number == 1 && unlinked(target()) == kFlag ? kFlag : Value{};
    case Kind::kAnd:
      if (has_number && operation.number == 1) return kFlag;
      return has_number
                 ? Value{}.times(int64_t{1} << std::min(
                                     std::countr_zero(static_cast<uint64_t>(operation.number)), 16))
                 : Value{};
    default:
      return {};
  }
}

uint64_t Interpreter::mask_of(const Operation& operation) const {
  if (operation.source.kind == Operand::Kind::kNumber) return operation.number;
  for (const uint8_t reg : {operation.target.reg, operation.source.reg}) {
    if (reg != kNoRegister && state.registers[reg].is_exact(Base::kZero))
      return state.registers[reg].offset;
  }
  return ~uint64_t{0};
}

void Interpreter::set(uint8_t reg, Value value) {
  if (reg == kX86Sp && !value.is_exact(Base::kFrame)) value = Value::exact(Base::kFrame, 0, 1 + at);
  if (value.link.origin == 0) value.link = {origin_for(reg, false)};
  state.registers[reg] = value;
}

void Interpreter::store(const Value& address, int64_t size, const Value& value) {
  if (!address.is_exact(Base::kFrame)) return;
  state.forget_slots(address, size);
  if (size == kWord && value != Value{}) state.set_slot(address, value);
}

Value Interpreter::pop() {
  const Value sp = state.registers[kX86Sp];
  set(kX86Sp, sp.plus(kWord));
  return sp.is_exact(Base::kFrame) ? state.slot(sp) : Value{};
}

// A register that the callee may change is read afterwards only if the compiler knows that it
// does not.
void Interpreter::call(const Operation& operation, const Value& address) {
  Value result = results_[at];
  if (const Value callee = read(operation, operation.target, address);
      callee.is_exact(Base::kObject) && program_.types[callee.id].kind == Type::Kind::kFunction)
    result = program_.result_of(program_.types.target(callee.id));
  for (const uint8_t reg : kArgumentRegisters) {
    // Spills lie below the variables whose addresses get out.
    if (state.registers[reg].base == Base::kFrame)
      state.forget_slots(state.registers[reg], kMaxBytes);
  }
  set(kAx, result);
  set(kDx, {});
}

void Interpreter::step(const Operation& operation) {
  if (follows_types) apply_facts();
  const bool has_address = operation.direction != kNoAccess || operation.kind == Kind::kAddress;
  const Value address = has_address ? address_of(operation) : Value{};
  if (operation.direction != kNoAccess) flow.accessed[at] = typed(address);
  if (operation.kind == Kind::kAnd) flow.masks[at] = mask_of(operation);
  if (operation.is_call()) return call(operation, address);
  if (operation.step.kind == unwind::X86Step::Kind::kLeave) {
    set(kX86Sp, state.registers[kX86Fp]);
    return set(kX86Fp, pop());
  }
  if (operation.kind == Kind::kPush) {
    const Value pushed = read(operation, operation.target, address);
    set(kX86Sp, state.registers[kX86Sp].plus(-kWord));
    return store(state.registers[kX86Sp], kWord, pushed);
  }
  const bool is_pop = operation.kind == Kind::kPop;
  const Value result = is_pop ? pop() : compute(operation, address);
  if ((operation.direction & kWrite) != 0) store(address, operation.access_size, result);
  for (uint16_t left = operation.writes & ~(is_pop ? 1U << kX86Sp : 0); left != 0;
       left &= left - 1) {
    const int reg = std::countr_zero(left);
    const bool is_whole =
        operation.target.size == kWord || result == kFlag ||
        (operation.target.size == 4 && (result.is_number() || result.base == Base::kImage));
    set(reg, reg == operation.target.reg && is_whole ? result : Value{});
  }
}

}  // namespace bpfsamp::datatypes
