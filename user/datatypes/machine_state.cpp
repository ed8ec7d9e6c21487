#include "datatypes/machine_state.h"

#include <algorithm>

#include "unwind/registers.h"

namespace bpfsamp::datatypes {

Value MachineState::slot(const Value& address) const {
  const auto found = std::ranges::find_if(slots_, [&](const Slot& slot) {
    return slot.frame == address.id && slot.offset == address.offset;
  });
  return found == slots_.end() ? Value{} : found->value;
}

void MachineState::set_slot(const Value& address, const Value& value) {
  constexpr size_t kMaxSlots = 48;
  forget_slots(address, sizeof(uint64_t));
  if (slots_.size() == kMaxSlots) {
    const auto dull =
        std::ranges::find_if(slots_, [](const Slot& slot) { return slot.value.is_number(); });
    if (dull == slots_.end()) return;
    slots_.erase(dull);
  }
  slots_.push_back({address.id, address.offset, value});
}

void MachineState::forget_slots(const Value& address, int64_t size) {
  std::erase_if(slots_, [&](const Slot& slot) {
    return slot.frame == address.id && slot.offset + int64_t{sizeof(uint64_t)} > address.offset &&
           slot.offset < address.offset + size;
  });
}

void MachineState::describe(uint8_t reg, const Value& value, const Join& refine) {
  const Value::Link link = registers[reg].link;
  const auto update = [&](Value& copy) {
    const Value::Link own = copy.link;
    if (&copy != &registers[reg] &&
        (own.origin == 0 || own.origin != link.origin || own.factor != link.factor))
      return;
    copy = refine(copy, value.plus(own.delta - link.delta));
    copy.link = own;
  };
  std::ranges::for_each(registers, update);
  for (Slot& slot : slots_) update(slot.value);
}

void MachineState::join(const MachineState& other, const Join& either) {
  const auto join_values = [&](Value& own, const Value& theirs) {
    if (own == theirs) return;
    const Value::Link link = own.link == theirs.link ? own.link : Value::Link{};
    own = either(own, theirs);
    own.link = link;
  };
  for (size_t reg = 0; reg < registers.size(); ++reg) {
    if (reg != unwind::kX86Sp) join_values(registers[reg], other.registers[reg]);
  }
  for (Slot& slot : slots_)
    join_values(slot.value, other.slot(Value::exact(Value::Base::kFrame, slot.offset, slot.frame)));
  std::erase_if(slots_, [](const Slot& slot) { return slot.value == Value{}; });
}

}  // namespace bpfsamp::datatypes
