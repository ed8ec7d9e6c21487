#include "datatypes/pointer_flow.h"

#include <algorithm>
#include <map>

#include "datatypes/interpreter.h"
#include "unwind/registers.h"

namespace bpfsamp::datatypes {
namespace {

using Base = Value::Base;
using unwind::kX86Fp;
using unwind::kX86Sp;

constexpr size_t kMaxBlocks = 20'000;  // Each has a state of up to 3 KiB, a loop's head two.

class PointerFlow {
 public:
  PointerFlow(Program& program, const FunctionFacts& function, const FlowGraph& graph)
      : program_(program), graph_(graph), machine_(program, function, graph, budget_) {}

  std::optional<Flow> run() {
    if (graph_.blocks().empty() || graph_.blocks().size() > kMaxBlocks) return std::nullopt;
    settle_frame();
    restart();
    while (budget_.spend(graph_.blocks().size() / 16) && sweep()) continue;
    if (budget_.is_spent() || program_.layout.gave_up()) return std::nullopt;
    return std::move(machine_.flow);
  }

 private:
  using Kind = Operation::Kind;

  void restart() {
    ends_.assign(graph_.blocks().size(), std::nullopt);
    is_stale_.assign(graph_.blocks().size(), true);
    loop_heads_.clear();
  }

  // One sweep shows where sp and the frame pointer are for most of the function.
  void settle_frame() {
    restart();
    sweep();
    machine_.follows_types = true;
    const auto commonest = [](const Tally& tally) {
      const auto best = std::ranges::max_element(tally, {}, &Tally::value_type::second);
      return best == tally.end()
                 ? Value{}
                 : Value::exact(Base::kFrame, best->first.second, best->first.first);
    };
    machine_.settled_sp = commonest(sp_tally_);
    settled_fp_ = commonest(fp_tally_);
  }

  void tally_frame(const Operation& operation) {
    const Value& sp = machine_.state.registers[kX86Sp];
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
      for (machine_.at = block.first; machine_.at < block.end && budget_.spend(4); ++machine_.at) {
        const Operation& operation = graph_.operations()[machine_.at];
        if (!machine_.follows_types) tally_frame(operation);
        machine_.step(operation);
      }
      if (!budget_.spend(machine_.state.size()) || ends_[index] == machine_.state) continue;
      ends_[index] = machine_.state;
      for (const uint32_t successor : block.successors) is_stale_[successor] = true;
      changed = true;
    }
    return changed;
  }

  void enter(uint32_t index) {
    const FlowGraph::Block& block = graph_.blocks()[index];
    machine_.at = block.first;
    bool is_first = !block.is_root;
    if (block.is_root) {
      const bool is_entry = index == graph_.order().front();
      machine_.state = {};
      machine_.state.registers[kX86Sp] =
          is_entry ? Value::exact(Base::kFrame, -kWord) : machine_.settled_sp;
      if (!is_entry) machine_.state.registers[kX86Fp] = settled_fp_;
    }
    // At a loop's head knowledge only shrinks, so the sweeps come to an end.
    const auto head = loop_heads_.find(index);
    if (head != loop_heads_.end()) {
      machine_.state = head->second;
      is_first = false;
    }
    for (const uint32_t predecessor : block.predecessors) {
      if (!ends_[predecessor] || !budget_.spend(machine_.state.size())) continue;
      if (std::exchange(is_first, false)) {
        machine_.state = *ends_[predecessor];
      } else {
        machine_.state.join(*ends_[predecessor], std::bind_front(&Interpreter::either, &machine_));
      }
    }
    if (block.is_loop_head) loop_heads_[index] = machine_.state;
    machine_.link_registers();
  }

  using Tally = std::map<std::pair<uint32_t, int64_t>, size_t>;  // By frame and offset.

  Program& program_;
  const FlowGraph& graph_;
  Budget budget_{100'000'000};
  Interpreter machine_;

  std::vector<std::optional<MachineState>> ends_;  // By block.
  std::map<uint32_t, MachineState> loop_heads_;
  std::vector<bool> is_stale_;

  Tally sp_tally_;
  Tally fp_tally_;
  Value settled_fp_;
};

}  // namespace

std::optional<Flow> follow_pointers(Program& program, const FunctionFacts& function,
                                    const FlowGraph& graph) {
  return PointerFlow(program, function, graph).run();
}

}  // namespace bpfsamp::datatypes
