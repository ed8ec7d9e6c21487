#include "datatypes/bits_used.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

namespace bpfsamp::datatypes {
namespace {

constexpr size_t kNeighbours = 16;
constexpr uint64_t kAllBits = ~uint64_t{0};

uint64_t low_bits(int64_t count) {
  return count >= 64 ? kAllBits : count <= 0 ? 0 : (uint64_t{1} << count) - 1;
}

// How the same place is written after an operation (`sign` 1) or before it (-1). Empty if unknown.
std::optional<Operation::Memory> across(const Operation& operation, Operation::Memory memory,
                                        int sign) {
  if (operation.is_call() || (operation.writes & bit_of(memory.index)) != 0) return std::nullopt;
  if ((operation.writes & bit_of(memory.base)) == 0) return memory;
  const unwind::X86Step& step = operation.step;
  if (step.kind != unwind::X86Step::Kind::kCopy || step.source != step.target) return std::nullopt;
  memory.displacement -= int64_t{sign} * step.number;
  return memory;
}

bool is_merged(std::span<const Operation> later, uint8_t reg) {
  for (const Operation& next : later.first(std::min(kNeighbours, later.size()))) {
    if (((next.reads | next.writes) & bit_of(reg)) != 0)
      return next.kind == OperationKind::kTouchBits && next.writes != 0;
  }
  return false;
}

// Follows a loaded word through the shifts and the mask that cut a field out of it.
uint64_t bits_kept(std::span<const Operation> block, size_t index) {
  const uint8_t reg = block[index].target.reg;
  uint64_t kept = kAllBits;
  int64_t shift = 0;  // Bit 0 of the register is this bit of the word.
  for (const Operation& next :
       block.subspan(index + 1, std::min(kNeighbours, block.size() - index - 1))) {
    if (next.is_call()) break;
    if (((next.reads | next.writes) & bit_of(reg)) == 0) continue;
    if (next.target.reg != reg || next.source.kind != OperandKind::kNumber) break;
    const int64_t width = int64_t{next.target.size} * 8;
    const auto in_word = [&](uint64_t bits) {
      return shift <= -64 || shift >= 64 ? 0 : shift < 0 ? bits >> -shift : bits << shift;
    };
    if (next.kind == OperationKind::kShiftLeft) {
      kept &= in_word(low_bits(width - next.number));
      shift -= next.number;
    } else if (next.kind == OperationKind::kShiftRight) {
      kept &= in_word(low_bits(width) & ~low_bits(next.number));
      shift += next.number;
    } else if (next.kind == OperationKind::kAnd) {
      // A mask with a hole is for an update whose store was not seen.
      const uint64_t mask = next.number & low_bits(width);
      const bool has_hole = (((mask | (mask - 1)) + 1) & mask) != 0;
      return has_hole || is_merged(block.subspan(&next - block.data() + 1), reg)
                 ? kAllBits
                 : kept & in_word(mask);
    } else {
      break;
    }
  }
  return kept;
}

// Which bits of a word an operation's result still has, given those of its operands.
uint64_t bits_after(const Operation& operation, uint64_t mask, uint64_t target, uint64_t source,
                    uint64_t whole) {
  // A value that is merged into a word with a hole is taken to fit the hole.
  const uint64_t merged =
      ((target & whole) == whole ? 0 : target) | ((source & whole) == whole ? 0 : source);
  const bool has_number = operation.source.kind == OperandKind::kNumber;
  switch (operation.kind) {
    case OperationKind::kMove:
      return source;
    case OperationKind::kAnd:
      return (target | source) & mask;
    case OperationKind::kTouchBits:
      return has_number ? target & ~operation.number : merged;
    case OperationKind::kAdd:
    case OperationKind::kAddress:
      return has_number || operation.memory.displacement != 0 ? 0 : merged;
    default:
      return 0;
  }
}

// A bit field is written by loading its word, changing some bits, and storing it.
uint64_t bits_changed(std::span<const Operation> block, std::span<const uint64_t> masks,
                      size_t store) {
  std::vector<Operation::Memory> places{block[store].memory};  // Going back from the store.
  while (places.size() <= std::min(store, kNeighbours)) {
    const std::optional<Operation::Memory> before =
        across(block[store - places.size()], places.back(), -1);
    if (!before) break;
    places.push_back(*before);
  }
  const uint64_t whole = low_bits(int64_t{block[store].access_size} * 8);
  std::array<uint64_t, kNoRegister + 1> same{};  // By register.
  for (size_t at = store + 1 - places.size(); at < store; ++at) {
    const Operation& each = block[at];
    const bool is_sum = each.kind == OperationKind::kAddress;
    const bool is_load = each.direction == kRead && each.memory == places[store - at];
    const uint64_t source =
        is_load ? low_bits(int64_t{each.access_size} * 8)
                : same[is_sum && each.memory.scale == 1 ? each.memory.index : each.source.reg];
    const uint64_t result = bits_after(
        each, masks[at], same[is_sum ? each.memory.base : each.target.reg], source, whole);
    for (uint8_t reg = 0; reg < kNoRegister; ++reg) {
      if ((each.writes & bit_of(reg)) != 0)
        same[reg] =
            reg == each.target.reg && each.target.size >= block[store].access_size ? result : 0;
    }
  }
  return block[store].kind == OperationKind::kMove ? ~same[block[store].source.reg] : kAllBits;
}

std::optional<size_t> store_after(std::span<const Operation> block, size_t index) {
  std::optional<Operation::Memory> place = block[index].memory;
  for (size_t at = index; place && at < std::min(block.size(), index + kNeighbours); ++at) {
    if ((block[at].direction & kWrite) != 0 && block[at].memory == *place) return at;
    place = across(block[at], *place, 1);
  }
  return std::nullopt;
}

}  // namespace

bool is_stored_back(std::span<const Operation> block, size_t index) {
  return store_after(block, index).has_value();
}

uint64_t bits_used(std::span<const Operation> block, std::span<const uint64_t> masks,
                   size_t index) {
  const Operation& operation = block[index];
  uint64_t bits = kAllBits;
  if (operation.source.kind == OperandKind::kNumber &&
      operation.kind == Operation::Kind::kTouchBits) {
    bits = operation.number;
  } else if (operation.source.kind == OperandKind::kNumber &&
             operation.kind == Operation::Kind::kAnd) {
    bits = ~operation.number;
  } else if (const std::optional<size_t> store = store_after(block, index)) {
    if (block[*store].access_size == operation.access_size)
      bits = bits_changed(block, masks, *store);
  } else if (operation.kind == OperationKind::kMove && operation.target.reg != kNoRegister) {
    bits = bits_kept(block, index);
  }
  const uint64_t all = low_bits(int64_t{operation.access_size} * 8);
  return (bits & all) == 0 || (bits & all) == all ? kAllBits : bits;
}

}  // namespace bpfsamp::datatypes
