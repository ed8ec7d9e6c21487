#pragma once

#include <cstdint>
#include <vector>

#include "datatypes/machine_state.h"
#include "datatypes/program.h"

namespace bpfsamp::datatypes {

// What a function's facts say at each of its operations.
class LiveFacts {
 public:
  LiveFacts(Layout& layout, const TypeTable& types, const FunctionFacts& function,
            const FlowGraph& graph, Budget& budget);

  // The registers that have any, as bits.
  [[nodiscard]] uint16_t described(uint32_t operation) const;
  // What the register points to, for use with this displacement.
  [[nodiscard]] Value pointer_in(uint8_t reg, uint32_t operation, int64_t displacement);
  // An address in a frame, as one in the variable that is there. `sp` stands in for the state's.
  [[nodiscard]] Value variable_at(const Value& address, uint32_t operation,
                                  const MachineState& state, const Value& sp);

 private:
  struct FrameFact {
    uint32_t first;  // Operations.
    uint32_t end;
    const Fact* fact;
  };

  Layout& layout_;
  const TypeTable& types_;
  Budget& budget_;
  std::vector<std::vector<const Fact*>> of_registers_;  // By operation.
  std::vector<FrameFact> of_frame_;
};

}  // namespace bpfsamp::datatypes
