#include "datatypes/pointer_flow.h"

#include <algorithm>
#include <bit>
#include <map>

#include "datatypes/live_facts.h"
#include "unwind/registers.h"

namespace bpfsamp::datatypes {
namespace {

using Base = Value::Base;
using unwind::kX86Fp;
using unwind::kX86Sp;

constexpr int64_t kWord = 8;
constexpr uint8_t kAx = 0;
constexpr uint8_t kDx = 1;
constexpr std::array<uint8_t, 6> kArgumentRegisters{5, 4, 1, 2, 8, 9};
constexpr size_t kMaxBlocks = 20'000;  // Each has a state of up to 3 KiB, a loop's head two.

// Only a byte is set, but the rest is cleared before it serves as an index.
constexpr Value kFlag{.is_pair = true};

Value number(int64_t value) { return Value::exact(Base::kZero, value); }

Value unlinked(Value value) {
  value.link = {};
  return value;
}

class PointerFlow {
 public:
  PointerFlow(Program& program, const FunctionFacts& function, const FlowGraph& graph)
      : program_(program),
        function_(function),
        graph_(graph),
        facts_(program.layout, program.types, function, graph, budget_),
        results_(graph.operations().size()),
        flow_{results_, std::vector<uint64_t>(results_.size())} {}

  std::optional<Flow> run() {
    if (graph_.blocks().empty() || graph_.blocks().size() > kMaxBlocks) return std::nullopt;
    for (size_t i = 0; i < results_.size(); ++i) {
      if (graph_.operations()[i].is_call())
        results_[i] = program_.callee_of(graph_.operations()[i], function_).result;
    }
    settle_frame();
    restart();
    while (sweep()) continue;
    if (budget_.is_spent() || program_.layout.gave_up()) return std::nullopt;
    return std::move(flow_);
  }

 private:
  using Kind = Operation::Kind;
  using Operand = Operation::Operand;

  void restart() {
    ends_.assign(graph_.blocks().size(), std::nullopt);
    is_stale_.assign(graph_.blocks().size(), true);
    loop_heads_.clear();
  }

  // One sweep shows where sp and the frame pointer are for most of the function.
  void settle_frame() {
    restart();
    is_settling_ = true;
    sweep();
    is_settling_ = false;
    const auto commonest = [](const Tally& tally) {
      const auto best = std::ranges::max_element(tally, {}, &Tally::value_type::second);
      return best == tally.end()
                 ? Value{}
                 : Value::exact(Base::kFrame, best->first.second, best->first.first);
    };
    settled_sp_ = commonest(sp_tally_);
    settled_fp_ = commonest(fp_tally_);
  }

  void tally_frame(const Operation& operation) {
    const Value& sp = state_.registers[kX86Sp];
    if (!sp.is_exact(Base::kFrame)) return;
    const bool uses_sp = operation.memory.base == kX86Sp || operation.source.reg == kX86Sp;
    // Pushed arguments are gone by the end of a block.
    sp_tally_[{sp.id, sp.offset}] += operation.step.kind == unwind::X86Step::Kind::kBranch ? 2
                                     : uses_sp                                             ? 1
                                                                                           : 0;
    const bool sets_fp = operation.kind == Kind::kMove && operation.target.reg == kX86Fp &&
                         operation.source.reg == kX86Sp;
    if (sets_fp && sp.id == 0 && sp.offset == -2 * kWord) ++fp_tally_[{sp.id, sp.offset}];
  }

  // Whether anything changed.
  bool sweep() {
    bool changed = false;
    for (const uint32_t index : graph_.order()) {
      if (!is_stale_[index] || budget_.is_spent()) continue;
      is_stale_[index] = false;
      const FlowGraph::Block& block = graph_.blocks()[index];
      enter(index);
      for (at_ = block.first; at_ < block.end; ++at_) step(graph_.operations()[at_]);
      if (!budget_.spend(state_.size()) || ends_[index] == state_) continue;
      ends_[index] = state_;
      for (const uint32_t successor : block.successors) is_stale_[successor] = true;
      changed = true;
    }
    return changed;
  }

  void enter(uint32_t index) {
    const FlowGraph::Block& block = graph_.blocks()[index];
    at_ = block.first;
    bool is_first = !block.is_root;
    if (block.is_root) {
      const bool is_entry = index == graph_.order().front();
      state_ = {};
      state_.registers[kX86Sp] = is_entry ? Value::exact(Base::kFrame, -kWord) : settled_sp_;
      if (!is_entry) state_.registers[kX86Fp] = settled_fp_;
    }
    // At a loop's head knowledge only shrinks, so the sweeps come to an end.
    const auto head = loop_heads_.find(index);
    if (head != loop_heads_.end()) {
      state_ = head->second;
      is_first = false;
    }
    for (const uint32_t predecessor : block.predecessors) {
      if (!ends_[predecessor] || !budget_.spend(state_.size())) continue;
      if (std::exchange(is_first, false)) {
        state_ = *ends_[predecessor];
      } else {
        state_.join(*ends_[predecessor], std::bind_front(&PointerFlow::either, this));
      }
    }
    if (block.is_loop_head) loop_heads_[index] = state_;
    for (uint32_t reg = 0; reg < state_.registers.size(); ++reg) {
      Value::Link& link = state_.registers[reg].link;
      if (link.origin == 0) link = {origin_for(reg, true)};
    }
  }

  [[nodiscard]] uint32_t origin_for(uint32_t reg, bool is_before) const {
    return 1 + (at_ * 32) + (is_before ? 16 : 0) + reg;
  }

  // As a pointer into an object, if it is one.
  Value typed(const Value& value) {
    if (value.is_object() || value.is_number() || is_settling_) return value;
    if (value.base != Base::kFrame) return program_.variable_at(value);
    return facts_.variable_at(
        value, at_, state_,
        function_.counts_from_settled_sp ? settled_sp_ : state_.registers[kX86Sp]);
  }

  Value either(const Value& one, const Value& other) {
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
  Value refined(const Value& known, const Value& declared, int64_t displacement) {
    if (known.is_exact(Base::kFrame) || !declared.is_object()) return known;
    return program_.layout.both(typed(known), declared, displacement, false);
  }

  void apply_facts() {
    for (uint16_t left = facts_.described(at_); left != 0; left &= left - 1) {
      const int reg = std::countr_zero(left);
      const Value declared = facts_.pointer_in(reg, at_, 0);
      if (unlinked(state_.registers[reg]) == declared) continue;
      state_.describe(reg, declared, [this](const Value& known, const Value& told) {
        return refined(known, told, 0);
      });
    }
  }

  [[nodiscard]] Value constant(int64_t value) const {
    return program_.image.is_absolute_address(value) ? Value::exact(Base::kImage, value)
                                                     : number(value);
  }

  // An index counts from the variable whose address it meets, whatever is added later.
  Value sum(const Value& one, const Value& other) {
    const auto term = [this](const Value& own, const Value& added) {
      return program_.layout.without_steps(
          own.is_exact(Base::kImage) && added.stride != 0 ? typed(own) : own);
    };
    return term(one, other).plus(term(other, one));
  }

  Value address_of(const Operation& operation) {
    using Space = Operation::Memory::Space;
    const Operation::Memory& memory = operation.memory;
    if (memory.space == Space::kUnknown) return {};
    if (memory.space == Space::kImage) return Value::exact(Base::kImage, memory.displacement);
    Value address = memory.base == kNoRegister ? number(0) : state_.registers[memory.base];
    if (address.is_object() && operation.direction != kNoAccess && memory.index == kNoRegister)
      address = refined(address, facts_.pointer_in(memory.base, at_, memory.displacement),
                        memory.displacement);
    if (memory.has_vector_index) address = sum(address, Value{}.times(memory.scale));
    if (memory.index != kNoRegister)
      address = sum(address, state_.registers[memory.index].times(memory.scale));
    if (memory.space == Space::kThread)
      return address.plus(Value::exact(Base::kThread, memory.displacement));
    return sum(address, constant(memory.displacement));
  }

  Value load(const Value& address) {
    if (address.is_exact(Base::kThread) && address.offset == 0) return unlinked(address);
    const Value variable = typed(address);
    const Value declared = program_.layout.loaded_from(variable);
    if (declared.is_object()) return declared;
    if (address.is_exact(Base::kFrame)) return state_.slot(address);
    if (!address.is_exact(Base::kImage) || variable.is_object()) return {};
    const std::optional<uint64_t> pointer = program_.image.fixed_pointer(address.offset);
    return pointer ? Value::exact(Base::kImage, static_cast<int64_t>(*pointer)) : Value{};
  }

  // Part of a register can be an index, but not a pointer.
  Value read(const Operation& operation, const Operand& operand, const Value& address) {
    switch (operand.kind) {
      case Operand::Kind::kNumber:
        return constant(operation.number);
      case Operand::Kind::kMemory:
        return operand.size == kWord ? load(address) : Value{};
      case Operand::Kind::kRegister: {
        const Value& value = state_.registers[operand.reg];
        return operand.size == kWord || (operand.size == 4 && value.is_number()) ||
                       unlinked(value) == kFlag
                   ? value
                   : Value{};
      }
      default:
        return {};
    }
  }

  Value compute(const Operation& operation, const Value& address) {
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
        return has_number ? Value{}.times(
                                int64_t{1} << std::min(
                                    std::countr_zero(static_cast<uint64_t>(operation.number)), 16))
                          : Value{};
      default:
        return {};
    }
  }

  [[nodiscard]] uint64_t mask_of(const Operation& operation) const {
    if (operation.source.kind == Operand::Kind::kNumber) return operation.number;
    for (const uint8_t reg : {operation.target.reg, operation.source.reg}) {
      if (reg != kNoRegister && state_.registers[reg].is_exact(Base::kZero))
        return state_.registers[reg].offset;
    }
    return ~uint64_t{0};
  }

  void set(uint8_t reg, Value value) {
    if (reg == kX86Sp && !value.is_exact(Base::kFrame))
      value = Value::exact(Base::kFrame, 0, 1 + at_);
    if (value.link.origin == 0) value.link = {origin_for(reg, false)};
    state_.registers[reg] = value;
  }

  void store(const Value& address, int64_t size, const Value& value) {
    if (!address.is_exact(Base::kFrame)) return;
    state_.forget_slots(address, size);
    if (size == kWord && value != Value{}) state_.set_slot(address, value);
  }

  Value pop() {
    const Value sp = state_.registers[kX86Sp];
    set(kX86Sp, sp.plus(kWord));
    return sp.is_exact(Base::kFrame) ? state_.slot(sp) : Value{};
  }

  // A register that the callee may change is read afterwards only if the compiler knows that it
  // does not.
  void call(const Operation& operation, const Value& address) {
    Value result = results_[at_];
    if (const Value callee = read(operation, operation.target, address);
        callee.is_exact(Base::kObject) && program_.types[callee.id].kind == Type::Kind::kFunction)
      result = program_.result_of(program_.types.target(callee.id));
    for (const uint8_t reg : kArgumentRegisters) {
      // Spills lie below the variables whose addresses get out.
      if (state_.registers[reg].base == Base::kFrame)
        state_.forget_slots(state_.registers[reg], kMaxBytes);
    }
    set(kAx, result);
    set(kDx, {});
  }

  void step(const Operation& operation) {
    if (!budget_.spend(4)) return;
    if (is_settling_) {
      tally_frame(operation);
    } else {
      apply_facts();
    }
    const bool has_address = operation.direction != kNoAccess || operation.kind == Kind::kAddress;
    const Value address = has_address ? address_of(operation) : Value{};
    if (operation.direction != kNoAccess) flow_.accessed[at_] = typed(address);
    if (operation.kind == Kind::kAnd) flow_.masks[at_] = mask_of(operation);
    if (operation.is_call()) return call(operation, address);
    if (operation.step.kind == unwind::X86Step::Kind::kLeave) {
      set(kX86Sp, state_.registers[kX86Fp]);
      return set(kX86Fp, pop());
    }
    if (operation.kind == Kind::kPush) {
      const Value pushed = read(operation, operation.target, address);
      set(kX86Sp, state_.registers[kX86Sp].plus(-kWord));
      return store(state_.registers[kX86Sp], kWord, pushed);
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

  using Tally = std::map<std::pair<uint32_t, int64_t>, size_t>;  // By frame and offset.

  Program& program_;
  const FunctionFacts& function_;
  const FlowGraph& graph_;
  Budget budget_{100'000'000};
  LiveFacts facts_;
  std::vector<Value> results_;  // Of calls, by operation.
  Flow flow_;

  std::vector<std::optional<MachineState>> ends_;  // By block.
  std::map<uint32_t, MachineState> loop_heads_;
  std::vector<bool> is_stale_;
  MachineState state_;
  uint32_t at_ = 0;  // The operation that is next.

  bool is_settling_ = false;
  Tally sp_tally_;
  Tally fp_tally_;
  Value settled_sp_;
  Value settled_fp_;
};

}  // namespace

std::optional<Flow> follow_pointers(Program& program, const FunctionFacts& function,
                                    const FlowGraph& graph) {
  return PointerFlow(program, function, graph).run();
}

}  // namespace bpfsamp::datatypes
