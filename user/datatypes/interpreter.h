#pragma once

#include <cstdint>
#include <vector>

#include "datatypes/live_facts.h"
#include "datatypes/pointer_flow.h"

namespace bpfsamp::datatypes {

// Runs the operations of one function on what is known of the machine.
class Interpreter {
 public:
  Interpreter(Program& program, const FunctionFacts& function, const FlowGraph& graph,
              Budget& budget);

  // The operation is the one at `at`.
  void step(const Operation& operation);
  // What holds for both, just before that operation.
  [[nodiscard]] Value either(const Value& one, const Value& other);
  // Makes each register that has no origin its own.
  void link_registers();

  MachineState state;
  uint32_t at = 0;
  bool follows_types = false;  // Else only numbers and the frame.
  Value settled_sp;
  Flow flow;

 private:
  using Kind = Operation::Kind;
  using Operand = Operation::Operand;

  [[nodiscard]] uint32_t origin_for(uint32_t reg, bool is_before) const;
  [[nodiscard]] Value typed(const Value& value);
  [[nodiscard]] Value refined(const Value& known, const Value& declared, int64_t displacement);
  void apply_facts();
  [[nodiscard]] Value constant(int64_t value) const;
  [[nodiscard]] Value sum(const Value& one, const Value& other);
  [[nodiscard]] Value address_of(const Operation& operation);
  [[nodiscard]] Value load(const Value& address);
  [[nodiscard]] Value read(const Operation& operation, const Operand& operand,
                           const Value& address);
  [[nodiscard]] Value compute(const Operation& operation, const Value& address);
  [[nodiscard]] uint64_t mask_of(const Operation& operation) const;
  void set(uint8_t reg, Value value);
  void store(const Value& address, int64_t size, const Value& value);
  Value pop();
  void call(const Operation& operation, const Value& address);

  Program& program_;
  const FunctionFacts& function_;
  LiveFacts facts_;
  std::vector<Value> results_;  // Of calls, by operation.
};

}  // namespace bpfsamp::datatypes
