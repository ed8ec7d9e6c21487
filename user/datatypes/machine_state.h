#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "datatypes/value.h"

namespace bpfsamp::datatypes {

// What is known of the general registers, and of words that were stored in the frame.
class MachineState {
 public:
  using Join = std::function<Value(const Value& one, const Value& other)>;

  std::array<Value, 16> registers;

  // The addresses of these are exact ones in a frame.
  [[nodiscard]] Value slot(const Value& address) const;
  void set_slot(const Value& address, const Value& value);
  void forget_slots(const Value& address, int64_t size);

  // Gives the register a new description, and with it all copies of its value.
  void describe(uint8_t reg, const Value& value, const Join& refine);
  // Keeps what holds in the other state too. That has the same sp, or never gets here.
  void join(const MachineState& other, const Join& either);
  [[nodiscard]] size_t size() const { return registers.size() + slots_.size(); }

  bool operator==(const MachineState&) const = default;

 private:
  struct Slot {
    uint32_t frame;
    int64_t offset;
    Value value;

    bool operator==(const Slot&) const = default;
  };

  std::vector<Slot> slots_;
};

}  // namespace bpfsamp::datatypes
