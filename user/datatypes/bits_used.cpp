#include "datatypes/bits_used.h"

#include <algorithm>
#include <array>
#include <optional>

namespace bpfsamp::datatypes {
namespace {

constexpr size_t kNeighbours = 16;
constexpr uint64_t kAllBits = ~uint64_t{0};

uint64_t low_bits(int64_t count) { return count >= 64 ? kAllBits : count <= 0 ? 0 : (uint64_t{1} << count) - 1; }

bool moves_address(const Operation& operation, const Operation::Memory& memory) {
  return operation.is_call() || (operation.writes & (bit_of(memory.base) | bit_of(memory.index))) != 0;
}

bool is_merged(std::span<const Operation> later, uint8_t reg) {
  for (const Operation& next : later.first(std::min(kNeighbours, later.size()))) {
    if (((next.reads | next.writes) & bit_of(reg)) != 0) return next.kind == OperationKind::kTouchBits && next.writes != 0;
  }
  return false;
}

// Follows a loaded word through the shifts and the mask that cut a field out of it.
uint64_t bits_kept(std::span<const Operation> block, size_t index) {
  const uint8_t reg = block[index].target.reg;
  uint64_t kept = kAllBits;
  int64_t shift = 0;  // Bit 0 of the register is this bit of the word.
  for (const Operation& next : block.subspan(index + 1, std::min(kNeighbours, block.size() - index - 1))) {
    if (next.is_call()) break;
    if (((next.reads | next.writes) & bit_of(reg)) == 0) continue;
    if (next.target.reg != reg || next.source.kind != OperandKind::kNumber) break;
    const int64_t width = int64_t{next.target.size} * 8;
    const auto in_word = [&](uint64_t bits) { return shift <= -64 || shift >= 64 ? 0 : shift < 0 ? bits >> -shift : bits << shift; };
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
      return has_hole || is_merged(block.subspan(&next - block.data() + 1), reg) ? kAllBits : kept & in_word(mask);
    } else {
      break;
    }
  }
  return kept;
}

// What a register has to do with a word in memory.
struct WordBits {
  uint64_t same = 0;          // Those that it still shares.
  uint64_t constant = kAllBits;  // If it holds one, for use as a mask.
};

WordBits bits_after(const Operation& operation, const WordBits& target, const WordBits& source, uint64_t whole) {
  // A value that is merged into a word with a hole is taken to fit the hole.
  const auto if_masked = [whole](const WordBits& each) { return (each.same & whole) == whole ? 0 : each.same; };
  const bool has_number = operation.source.kind == OperandKind::kNumber;
  switch (operation.kind) {
    case OperationKind::kMove:
      return source;
    case OperationKind::kAnd:
      return {(target.same & source.constant) | (source.same & target.constant)};
    case OperationKind::kTouchBits:
      return {has_number ? target.same & ~source.constant : if_masked(target) | if_masked(source)};
    case OperationKind::kAdd:
    case OperationKind::kAddress:
      return {has_number || operation.memory.displacement != 0 ? 0 : if_masked(target) | if_masked(source)};
    default:
      return {};
  }
}

// A bit field is written by loading its word, changing some bits, and storing it.
uint64_t bits_changed(std::span<const Operation> block, size_t store) {
  const Operation::Memory& memory = block[store].memory;
  const uint64_t whole = low_bits(int64_t{block[store].access_size} * 8);
  const size_t earlier = std::min(store, 2 * kNeighbours);
  std::array<WordBits, kNoRegister + 1> registers{};
  for (const Operation& each : block.subspan(store - earlier, earlier)) {
    const bool is_sum = each.kind == OperationKind::kAddress;
    WordBits source = registers[is_sum && each.memory.scale == 1 ? each.memory.index : each.source.reg];
    if (each.source.kind == OperandKind::kNumber) source.constant = each.number;
    if (each.direction == kRead && each.memory == memory) source.same = low_bits(int64_t{each.access_size} * 8);
    const WordBits result = bits_after(each, registers[is_sum ? each.memory.base : each.target.reg], source, whole);
    for (uint8_t reg = 0; reg < kNoRegister; ++reg) {
      if (each.is_call() || (each.writes & bit_of(reg)) != 0)
        registers[reg] = reg == each.target.reg && each.target.size >= block[store].access_size ? result : WordBits{};
      if (moves_address(each, memory)) registers[reg].same = 0;
    }
  }
  return block[store].kind == OperationKind::kMove ? ~registers[block[store].source.reg].same : kAllBits;
}

std::optional<size_t> store_after(std::span<const Operation> block, size_t index) {
  const Operation& load = block[index];
  for (size_t at = index; at < std::min(block.size(), index + kNeighbours); ++at) {
    if ((block[at].direction & kWrite) != 0 && block[at].memory == load.memory) return at;
    if (moves_address(block[at], load.memory)) break;
  }
  return std::nullopt;
}

}  // namespace

bool is_stored_back(std::span<const Operation> block, size_t index) { return store_after(block, index).has_value(); }

uint64_t bits_used(std::span<const Operation> block, size_t index) {
  const Operation& operation = block[index];
  uint64_t bits = kAllBits;
  if (operation.source.kind == OperandKind::kNumber && operation.kind == Operation::Kind::kTouchBits) {
    bits = operation.number;
  } else if (operation.source.kind == OperandKind::kNumber && operation.kind == Operation::Kind::kAnd) {
    bits = ~operation.number;
  } else if (const std::optional<size_t> store = store_after(block, index)) {
    if (block[*store].access_size == operation.access_size) bits = bits_changed(block, *store);
  } else if (operation.kind == OperationKind::kMove && operation.target.reg != kNoRegister) {
    bits = bits_kept(block, index);
  }
  const uint64_t all = low_bits(int64_t{operation.access_size} * 8);
  return (bits & all) == 0 || (bits & all) == all ? kAllBits : bits;
}

}  // namespace bpfsamp::datatypes
