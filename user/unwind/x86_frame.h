#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "unwind/cfi_row.h"
#include "unwind/x86_step.h"

namespace bpfsamp::unwind {

// Where the CFA and the caller's registers are. A compact CfiRow.
struct X86Layout {
  struct Place {
    enum class Kind : uint8_t { kLost, kUnchanged, kRegister, kSlot, kRoot };
    Kind kind = Kind::kLost;
    uint8_t base = 0;    // A register. For the slot of a caller's value it is the CFA.
    int16_t addend = 0;  // To what a slot holds.
    int32_t offset = 0;

    bool operator==(const Place&) const = default;
  };
  // The return address, and the registers that either word size has callees keep.
  static constexpr std::array<uint8_t, 9> kColumns = {16, 3, 6, 4, 5, 12, 13, 14, 15};

  Place cfa;
  std::array<Place, kColumns.size()> saved;

  [[nodiscard]] CfiRow row(bool is_32_bit) const;
  bool operator==(const X86Layout&) const = default;
};

// What is known of the registers and the stack before an instruction, on every way to it.
class X86Frame {
 public:
  enum class Match : uint8_t { kSame, kUnknown, kDifferent };

  [[nodiscard]] static X86Frame at_entry(bool is_32_bit);
  // Of code that has no caller.
  [[nodiscard]] static X86Frame root();

  // Past the instruction; for a call, where it returns. Empty if it is the same there.
  [[nodiscard]] std::optional<X86Frame> after(const X86Step& step) const;
  // Keeps only what `other` knows too. False if nothing has changed.
  bool meet(const X86Frame& other);

  // Whether both can be the frame of one instruction.
  [[nodiscard]] Match match(const X86Frame& other) const;
  // What sp has moved by since the entry, if that is known. Below 0 the return address was popped.
  [[nodiscard]] std::optional<int32_t> height() const;
  // As the ABI wants sp at a call.
  [[nodiscard]] std::optional<bool> is_aligned() const;
  [[nodiscard]] bool holds_return_address(uint8_t number) const;
  // A bit for each that still holds what the caller keeps in it.
  [[nodiscard]] uint16_t callers_registers() const;
  [[nodiscard]] bool has_saved_registers() const { return slot_count_ > 1; }
  [[nodiscard]] bool is_root() const { return is_root_; }
  [[nodiscard]] X86Layout layout() const;

 private:
  struct Value {
    enum Kind : uint8_t {
      kUnknown,
      kCallers,  // What the column `number` held at the entry.
      kFromCfa,
      kFromMovedSp,  // From where sp was last set to something unknown, as by an alignment.
    };
    uint32_t kind : 2 = kUnknown;
    int32_t number : 30 = 0;

    [[nodiscard]] bool is_address() const { return kind >= kFromCfa; }
    [[nodiscard]] Value plus(int64_t offset) const;
    bool operator==(const Value&) const = default;
  };
  struct Slot {
    Value address;
    Value content;
    bool operator==(const Slot&) const = default;
  };

  [[nodiscard]] int word() const { return is_32_bit_ ? 4 : 8; }
  [[nodiscard]] Value get(uint8_t number) const;
  [[nodiscard]] Value load(Value address) const;
  [[nodiscard]] const Slot* slot_of(Value content) const;
  [[nodiscard]] bool has_frame_pointer() const;
  [[nodiscard]] X86Layout::Place cfa_place() const;
  [[nodiscard]] X86Layout::Place place_of(uint8_t column) const;
  void apply(const X86Step& step);
  void set(uint8_t number, Value value);
  void store(Value address, Value content);
  void pop(uint8_t number);
  void return_from_call();
  template <typename Predicate>
  void drop_slots(Predicate is_dropped);
  bool operator==(const X86Frame&) const = default;

  std::array<Value, X86Step::kNoRegister> registers_;
  std::array<Slot, 10> slots_;
  uint8_t slot_count_ = 0;
  bool is_32_bit_ = false;
  bool is_root_ = false;
  bool is_after_system_call_ = false;
};

}  // namespace bpfsamp::unwind
