#include "query/code.h"

#include <algorithm>
#include <array>
#include <cstring>

#include <fmt/core.h>

namespace bpfsamp::query {
namespace {

constexpr int kLoadWord = BPF_LDX | BPF_MEM | BPF_DW;
constexpr int kStoreWord = BPF_STX | BPF_MEM | BPF_DW;
constexpr int kLoadWideConstant = BPF_LD | BPF_IMM | BPF_DW;
constexpr int kFrameRegister = BPF_REG_1;
constexpr std::array<int, 5> kFreeRegisters = {BPF_REG_0, BPF_REG_2, BPF_REG_3, BPF_REG_4,
                                               BPF_REG_5};
constexpr int kNowhere = -1;

bool fits_immediate(const Node& node) {
  return node.kind == Node::Kind::kConstant &&
         static_cast<int64_t>(node.number) == static_cast<int32_t>(node.number);
}

// Orders the operations, then gives them registers. When those run out, the value that is needed
// last moves to a temporary. Constants and loads are made again at each use.
class Emitter {
 public:
  explicit Emitter(const Graph& graph) : nodes_(graph.nodes()), states_(nodes_.size()) {
    holders_.fill(kNowhere);
  }

  Result<Code> emit(std::span<const Store> stores, Value result) {
    for (const Store& store : stores) {
      schedule(store.value.id);
      use_in_next_step(store.value.id);
      steps_.push_back({store.value.id, static_cast<int>(store.offset)});
    }
    if (result.graph != nullptr) {
      schedule(result.id);
      use_in_next_step(result.id);
    }
    for (const Step& step : steps_) {
      if (step.store_at == kNowhere) {
        emit_operation(step.id);
      } else {
        add(kStoreWord, kFrameRegister, fetch(step.id), step.store_at, 0);
        finish_use(step.id);
      }
    }
    if (result.graph != nullptr) copy_to(BPF_REG_0, result.id);
    if (slot_count_ > MAX_TEMPORARIES) {
      return mistake(fmt::format("the query needs more than the limit of {} intermediate values",
                                 static_cast<int>(MAX_TEMPORARIES)),
                     "simplify its expressions");
    }
    return std::move(code_);
  }

 private:
  struct Step {
    int id;
    int store_at = kNowhere;
  };
  struct State {
    bool scheduled = false;
    std::vector<size_t> uses;  // Steps, ascending.
    size_t uses_done = 0;
    int in_register = kNowhere;
    int in_slot = kNowhere;
  };

  [[nodiscard]] bool is_leaf(int id) const { return nodes_[id].kind != Node::Kind::kOperation; }
  [[nodiscard]] bool is_ready(int id) const { return is_leaf(id) || states_[id].scheduled; }
  [[nodiscard]] bool frees_register(int id) const {
    const State& state = states_[id];
    return state.in_register != kNowhere && state.uses_done + 1 == state.uses.size();
  }
  void use_in_next_step(int id) { states_[id].uses.push_back(steps_.size()); }

  // The taller operand goes first, which keeps few values alive.
  void schedule(int root) {
    std::vector<int> pending = {root};
    while (!pending.empty()) {
      const int id = pending.back();
      const Node& node = nodes_[id];
      if (is_ready(id)) {
        pending.pop_back();
      } else if (is_ready(node.left) && is_ready(node.right)) {
        use_in_next_step(node.left);
        use_in_next_step(node.right);
        states_[id].scheduled = true;
        steps_.push_back({id});
      } else if (nodes_[node.left].height >= nodes_[node.right].height) {
        pending.insert(pending.end(), {node.right, node.left});
      } else {
        pending.insert(pending.end(), {node.left, node.right});
      }
    }
  }

  void emit_operation(int id) {
    const int operation = static_cast<int>(nodes_[id].number);
    int left = nodes_[id].left;
    int right = nodes_[id].right;
    if (is_commutative(operation) && frees_register(right)) std::swap(left, right);

    const bool immediate = fits_immediate(nodes_[right]);
    const int source = immediate ? kNowhere : fetch(right);
    const int target = frees_register(left) ? states_[left].in_register : claim_register(source);
    copy_to(target, left);
    if (immediate) {
      add(BPF_ALU64 | BPF_K | operation, target, 0, 0, nodes_[right].number);
    } else {
      add(BPF_ALU64 | BPF_X | operation, target, source, 0, 0);
    }
    finish_use(left);
    finish_use(right);
    hold(target, id);
  }

  int fetch(int id) {
    if (states_[id].in_register != kNowhere) return states_[id].in_register;
    const int target = claim_register(kNowhere);
    copy_to(target, id);
    if (!is_leaf(id)) hold(target, id);
    return target;
  }

  void copy_to(int target, int id) {
    const Node& node = nodes_[id];
    const State& state = states_[id];
    if (state.in_register != kNowhere) {
      if (state.in_register != target)
        add(BPF_ALU64 | BPF_X | BPF_MOV, target, state.in_register, 0, 0);
    } else if (state.in_slot != kNowhere) {
      add(kLoadWord, target, kFrameRegister, slot_offset(state.in_slot), 0);
    } else if (node.kind == Node::Kind::kLoad) {
      add(kLoadWord, target, kFrameRegister, node.number, 0);
      code_.inputs |= node.inputs;
    } else if (fits_immediate(node)) {
      add(BPF_ALU64 | BPF_K | BPF_MOV, target, 0, 0, node.number);
    } else {
      add(kLoadWideConstant, target, 0, 0, node.number);
      add(0, 0, 0, 0, node.number >> 32);
    }
  }

  int claim_register(int except) {
    const auto next_use = [&](int candidate) -> int64_t {
      if (candidate == except) return -1;
      if (holders_[candidate] == kNowhere) return INT64_MAX;
      const State& state = states_[holders_[candidate]];
      return static_cast<int64_t>(state.uses[state.uses_done]);
    };
    const int chosen = std::ranges::max(kFreeRegisters, {}, next_use);
    if (holders_[chosen] == kNowhere) return chosen;
    State& evicted = states_[holders_[chosen]];
    if (evicted.in_slot == kNowhere) {
      if (free_slots_.empty()) free_slots_.push_back(slot_count_++);
      evicted.in_slot = free_slots_.back();
      free_slots_.pop_back();
      add(kStoreWord, kFrameRegister, chosen, slot_offset(evicted.in_slot), 0);
    }
    evicted.in_register = holders_[chosen] = kNowhere;
    return chosen;
  }

  void hold(int target, int id) {
    holders_[target] = id;
    states_[id].in_register = target;
  }

  void finish_use(int id) {
    State& state = states_[id];
    if (++state.uses_done < state.uses.size()) return;
    if (state.in_register != kNowhere) holders_[state.in_register] = kNowhere;
    if (state.in_slot != kNowhere) free_slots_.push_back(state.in_slot);
  }

  static size_t slot_offset(int slot) {
    return offsetof(query_frame, temporaries) + slot * sizeof(__u64);
  }

  void add(int code, int target, int source, size_t offset, uint64_t immediate) {
    code_.instructions.push_back({static_cast<__u8>(code), static_cast<__u8>(target),
                                  static_cast<__u8>(source), static_cast<__s16>(offset),
                                  static_cast<__s32>(immediate)});
  }

  const std::vector<Node>& nodes_;
  std::vector<State> states_;
  std::vector<Step> steps_;
  std::array<int, BPF_REG_5 + 1> holders_;
  std::vector<int> free_slots_;
  int slot_count_ = 0;
  Code code_;
};

}  // namespace

Result<Code> emit_filter(Value condition) {
  if (condition.is(1)) return Code{};
  return Emitter(*condition.graph).emit({}, condition);
}

Result<Code> emit_stores(const Graph& graph, std::span<const Store> stores) {
  return Emitter(graph).emit(stores, {});
}

uint64_t interpret(const Code& code, query_frame& frame) {
  std::array<uint64_t, BPF_REG_5 + 1> registers{};
  char* const memory = reinterpret_cast<char*>(&frame);
  for (size_t i = 0; i < code.instructions.size(); ++i) {
    const bpf_insn instruction = code.instructions[i];
    uint64_t& target = registers[instruction.dst_reg];
    const uint64_t source = registers[instruction.src_reg];
    if (instruction.code == kLoadWord) {
      std::memcpy(&target, memory + instruction.off, sizeof target);
    } else if (instruction.code == kStoreWord) {
      std::memcpy(memory + instruction.off, &source, sizeof source);
    } else if (instruction.code == kLoadWideConstant) {
      target = static_cast<uint64_t>(code.instructions[++i].imm) << 32 |
               static_cast<uint32_t>(instruction.imm);
    } else {
      target = compute(BPF_OP(instruction.code), target,
                       BPF_SRC(instruction.code) == BPF_X ? source : int64_t{instruction.imm});
    }
  }
  return registers[BPF_REG_0];
}

}  // namespace bpfsamp::query
