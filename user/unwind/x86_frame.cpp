#include "unwind/x86_frame.h"

#include <dwarf.h>

#include <algorithm>
#include <bit>
#include <span>

#include "unwind/registers.h"

namespace bpfsamp::unwind {
namespace {

using Place = X86Layout::Place;

constexpr uint8_t kReturnAddress = X86Layout::kColumns[0];
constexpr int64_t kLargestFrame = 1 << 28;

}  // namespace

CfiRow X86Layout::row(bool is_32_bit) const {
  if (cfa.kind == Place::Kind::kRoot) return {CfiRow::Kind::kRoot};
  if (cfa.kind == Place::Kind::kLost || saved[0].kind == Place::Kind::kLost) return {};
  CfiRow row{.kind = CfiRow::Kind::kDerived,
             .cfa = register_plus(cfa.base, cfa.offset),
             .is_32_bit = is_32_bit};
  if (cfa.kind == Place::Kind::kSlot) {
    row.cfa.insert(row.cfa.end(),
                   {{DW_OP_deref}, {DW_OP_plus_uconst, static_cast<uint64_t>(cfa.addend)}});
  }
  for (size_t i = 0; i < kColumns.size(); ++i) {
    const Place& place = saved[i];
    if (place.kind == Place::Kind::kUnchanged) continue;
    Expression& value =
        i == 0 ? row.return_address : row.saved.emplace_back(kColumns[i], Expression()).second;
    if (place.kind == Place::Kind::kSlot) value = stored_at_cfa(place.offset);
    if (place.kind == Place::Kind::kRegister) value = register_plus(place.base, 0);
  }
  return row;
}

X86Frame::Value X86Frame::Value::plus(int64_t offset) const {
  if (offset == 0) return *this;
  if (!is_address() || std::abs(number + offset) > kLargestFrame) return {};
  return {kind, static_cast<int32_t>(number + offset)};
}

X86Frame X86Frame::at_entry(bool is_32_bit) {
  X86Frame frame;
  frame.is_32_bit_ = is_32_bit;
  for (int32_t number = 0; number < X86Step::kNoRegister; ++number) {
    if (is_callee_saved_on_x86(number, is_32_bit))
      frame.registers_[number] = {Value::kCallers, number};
  }
  frame.registers_[kX86Sp] = {Value::kFromCfa, -frame.word()};
  frame.store(frame.get(kX86Sp), {Value::kCallers, kReturnAddress});
  return frame;
}

X86Frame X86Frame::root() {
  X86Frame frame;
  frame.is_root_ = true;
  return frame;
}

X86Frame::Value X86Frame::get(uint8_t number) const {
  return number < registers_.size() ? registers_[number] : Value{};
}

X86Frame::Value X86Frame::load(Value address) const {
  const std::span used(slots_.data(), slot_count_);
  const auto found = std::ranges::find(used, address, &Slot::address);
  return found == used.end() ? Value{} : found->content;
}

const X86Frame::Slot* X86Frame::slot_of(Value content) const {
  const std::span used(slots_.data(), slot_count_);
  const auto found = std::ranges::find(used, content, &Slot::content);
  return found == used.end() ? nullptr : &*found;
}

template <typename Predicate>
void X86Frame::drop_slots(Predicate is_dropped) {
  Slot* const end = slots_.data() + slot_count_;
  Slot* const kept = std::remove_if(slots_.data(), end, is_dropped);
  std::fill(kept, end, Slot{});
  slot_count_ = kept - slots_.data();
}

void X86Frame::set(uint8_t number, Value value) {
  if (number >= registers_.size()) return;
  if (number != kX86Sp) {
    registers_[number] = value;
    return;
  }
  if (!value.is_address()) {
    for (Value& other : registers_) other = other.kind == Value::kFromMovedSp ? Value{} : other;
    drop_slots([](const Slot& slot) { return slot.address.kind == Value::kFromMovedSp; });
    value = {Value::kFromMovedSp, 0};
  }
  // What sp rises past is given up. What was stored below it is in the red zone.
  const Value old = std::exchange(registers_[kX86Sp], value);
  drop_slots([&](const Slot& slot) {
    return slot.address.kind == value.kind && slot.address.number < value.number &&
           (old.kind != value.kind || slot.address.number >= old.number);
  });
}

// Only what a walk may need is kept: the first copy of a caller's value, and a way back to the CFA.
void X86Frame::store(Value address, Value content) {
  if (!address.is_address()) return;
  drop_slots([&](const Slot& slot) { return slot.address == address; });
  const bool is_needed = content.kind == Value::kCallers ||
                         (content.kind == Value::kFromCfa && address.kind == Value::kFromMovedSp);
  if (is_needed && slot_of(content) == nullptr && slot_count_ < slots_.size())
    slots_[slot_count_++] = {address, content};
}

void X86Frame::pop(uint8_t number) {
  const Value top = load(get(kX86Sp));
  if (get(kX86Sp).is_address()) set(kX86Sp, get(kX86Sp).plus(word()));
  set(number, top);
}

// A callee must have left alone the register that is the only way back to the CFA.
void X86Frame::return_from_call() {
  const uint8_t needed = cfa_place().base;
  for (uint8_t number = 0; number < X86Step::kNoRegister; ++number) {
    if (number != kX86Sp && number != needed && !is_callee_saved_on_x86(number, is_32_bit_))
      registers_[number] = {};
  }
}

std::optional<X86Frame> X86Frame::after(const X86Step& step) const {
  using Kind = X86Step::Kind;
  if (is_root_ || step.kind == Kind::kBranch) return std::nullopt;
  // Most instructions only put one unknown value in the place of another.
  bool matters = step.kind != Kind::kOther;
  for (unsigned bits = step.overwrites; bits != 0; bits &= bits - 1)
    matters |=
        get(std::countr_zero(bits)).kind != Value::kUnknown || std::countr_zero(bits) == kX86Sp;
  if (!matters) return std::nullopt;
  X86Frame next = *this;
  next.apply(step);
  return next == *this ? std::nullopt : std::optional(next);
}

void X86Frame::apply(const X86Step& step) {
  using Kind = X86Step::Kind;
  const Value source = get(step.source);
  const bool follows_system_call =
      std::exchange(is_after_system_call_, step.kind == Kind::kSystemCall);
  switch (step.kind) {
    case Kind::kPush:
      registers_[kX86Sp] = get(kX86Sp).plus(-word());
      store(get(kX86Sp), source);
      break;
    case Kind::kPop:
      pop(step.target);
      break;
    case Kind::kCopy:
      if (step.target != kX86Sp || step.source != kX86Sp || get(kX86Sp).is_address())
        set(step.target, source.plus(step.number));
      break;
    case Kind::kLoad:
      set(step.target, load(source.plus(step.number)));
      break;
    case Kind::kStore:
      store(get(step.target).plus(step.number), source);
      break;
    case Kind::kLeave:
      set(kX86Sp, get(kX86Fp));
      pop(kX86Fp);
      break;
    case Kind::kClearFp:
      // So a new thread marks its outermost frame.
      if (follows_system_call && place_of(kX86Fp).kind == Place::Kind::kUnchanged) *this = root();
      set(kX86Fp, {});
      break;
    case Kind::kCall:
      return_from_call();
      break;
    case Kind::kSystemCall:
      set(0, {});
      break;
    default:
      for (uint8_t number = 0; (step.overwrites >> number) != 0; ++number) {
        if ((step.overwrites >> number & 1) != 0) set(number, {});
      }
  }
}

bool X86Frame::meet(const X86Frame& other) {
  if (is_root_ || other.is_root_) return false;
  const X86Frame before = *this;
  for (size_t number = 0; number < registers_.size(); ++number) {
    if (registers_[number] != other.registers_[number]) registers_[number] = {};
  }
  drop_slots([&](const Slot& slot) { return other.load(slot.address) != slot.content; });
  return !(*this == before);
}

bool X86Frame::has_frame_pointer() const {
  return get(kX86Fp).kind == Value::kFromCfa && load(get(kX86Fp)) == Value{Value::kCallers, kX86Fp};
}

X86Frame::Match X86Frame::match(const X86Frame& other) const {
  if (is_root_ || other.is_root_) return Match::kUnknown;
  if (has_frame_pointer() && other.has_frame_pointer())
    return get(kX86Fp) == other.get(kX86Fp) ? Match::kSame : Match::kDifferent;
  if (!height() || !other.height()) {
    return cfa_place().kind != Place::Kind::kLost && cfa_place() == other.cfa_place()
               ? Match::kSame
               : Match::kUnknown;
  }
  if (height() != other.height()) return Match::kDifferent;
  const Place fp = place_of(kX86Fp);
  return fp == other.place_of(kX86Fp) ? Match::kSame : Match::kUnknown;
}

std::optional<int32_t> X86Frame::height() const {
  const Value sp = get(kX86Sp);
  return sp.kind == Value::kFromCfa ? std::optional(-sp.number - word()) : std::nullopt;
}

std::optional<bool> X86Frame::is_aligned() const {
  return height() ? std::optional(get(kX86Sp).number % 16 == 0) : std::nullopt;
}

bool X86Frame::holds_return_address(uint8_t number) const {
  return get(number) == Value{Value::kCallers, kReturnAddress};
}

uint16_t X86Frame::callers_registers() const {
  uint16_t bits = 0;
  for (const uint8_t number : std::span(X86Layout::kColumns).subspan(1))
    bits |= (get(number) == Value{Value::kCallers, number} ? 1U : 0U) << number;
  return bits;
}

Place X86Frame::cfa_place() const {
  const auto by_register = [this](uint8_t number) {
    return Place{Place::Kind::kRegister, number, 0, -get(number).number};
  };
  if (is_root_) return {Place::Kind::kRoot};
  if (has_frame_pointer()) return by_register(kX86Fp);
  if (height()) return by_register(kX86Sp);
  for (const Slot& slot : std::span(slots_.data(), slot_count_)) {
    if (slot.content.kind == Value::kFromCfa && get(kX86Sp).is_address() &&
        std::abs(slot.content.number) <= INT16_MAX) {
      return {Place::Kind::kSlot, kX86Sp, static_cast<int16_t>(-slot.content.number),
              slot.address.number - get(kX86Sp).number};
    }
  }
  // Others may point at local variables, and move on.
  Place nearest{.base = X86Step::kNoRegister};
  for (uint8_t number = 0; number < X86Step::kNoRegister; ++number) {
    if (get(number).kind == Value::kFromCfa &&
        (nearest.kind == Place::Kind::kLost ||
         std::abs(get(number).number) < std::abs(nearest.offset)))
      nearest = by_register(number);
  }
  return nearest;
}

Place X86Frame::place_of(uint8_t column) const {
  const Value wanted{Value::kCallers, column};
  const Slot* slot = slot_of(wanted);
  if (slot != nullptr && slot->address.kind == Value::kFromCfa)
    return {.kind = Place::Kind::kSlot, .offset = slot->address.number};
  if (get(column) == wanted ||
      (column != kReturnAddress && !is_callee_saved_on_x86(column, is_32_bit_)))
    return {Place::Kind::kUnchanged};
  const auto* holder = std::ranges::find(registers_, wanted);
  if (holder == registers_.end()) return {};
  return {Place::Kind::kRegister, static_cast<uint8_t>(holder - registers_.begin())};
}

X86Layout X86Frame::layout() const {
  X86Layout layout{cfa_place()};
  std::ranges::transform(X86Layout::kColumns, layout.saved.begin(),
                         [this](uint8_t column) { return place_of(column); });
  return layout;
}

}  // namespace bpfsamp::unwind
