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
      return kept & in_word(next.number & low_bits(width));
    } else {
      break;
    }
  }
  return kept;
}

bool is_plain_load(const Operation& operation) {
  return operation.kind == OperationKind::kMove && operation.direction == kRead && operation.target.reg != kNoRegister;
}

// Which bits of a register are still those of a word in memory, and which are zero.
struct KnownBits {
  uint64_t same = 0;
  uint64_t zero = 0;
};

KnownBits bits_after(const Operation& operation, const KnownBits& target, const KnownBits& source) {
  const auto number = static_cast<uint64_t>(operation.number);
  const bool has_number = operation.source.kind == OperandKind::kNumber;
  const KnownBits other = has_number ? KnownBits{0, ~number} : source;
  switch (operation.kind) {
    case OperationKind::kMove:
      return other;
    case OperationKind::kAnd:
      return {has_number ? target.same & number : 0, target.zero | other.zero};
    case OperationKind::kShiftLeft:
      return {0, has_number ? target.zero << (number & 63) | low_bits(operation.number) : 0};
    case OperationKind::kAdd:
    case OperationKind::kAddress:
      // Without carries it is an or.
      if ((target.zero | other.zero | ~low_bits(int64_t{operation.target.size} * 8)) != kAllBits) return {};
      [[fallthrough]];
    case OperationKind::kTouchBits:
      return {(target.same & other.zero) | (other.same & target.zero), target.zero & other.zero};
    default:
      return {};
  }
}

// A bit field is written by loading its word, changing some bits, and storing it.
uint64_t bits_changed(std::span<const Operation> block, size_t store) {
  const Operation::Memory& memory = block[store].memory;
  std::array<KnownBits, kNoRegister + 1> registers{};
  for (const Operation& each : block.subspan(store - std::min(store, 2 * kNeighbours), std::min(store, 2 * kNeighbours))) {
    const bool is_sum = each.kind == OperationKind::kAddress && each.memory.scale == 1 && each.memory.displacement == 0;
    KnownBits result = is_sum ? bits_after(each, registers[each.memory.base], registers[each.memory.index])
                       : each.kind == OperationKind::kAddress ? KnownBits{} : bits_after(each, registers[each.target.reg], registers[each.source.reg]);
    // A narrower source is extended, and a narrow target leaves the rest as it was.
    if (each.kind == OperationKind::kMove && each.source.kind != OperandKind::kNumber) {
      const uint64_t moved = low_bits(int64_t{each.source.size} * 8);
      result = {result.same & moved, (result.zero & moved) | (each.extends_with_zeros ? ~moved : 0)};
    }
    const uint64_t written = each.target.size < 4 ? low_bits(int64_t{each.target.size} * 8) : kAllBits;
    const KnownBits before = registers[each.target.reg];
    for (uint8_t reg = 0; reg < kNoRegister; ++reg) {
      if (moves_address(each, memory)) registers[reg].same = 0;
      if (each.is_call() || (each.writes & bit_of(reg)) != 0) registers[reg] = {};
    }
    if (is_plain_load(each) && each.memory == memory && !moves_address(each, memory)) result.same = low_bits(int64_t{each.access_size} * 8);
    if ((each.writes & bit_of(each.target.reg)) != 0)
      registers[each.target.reg] = {(result.same & written) | (before.same & ~written), (result.zero & written) | (before.zero & ~written)};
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
  } else if (is_plain_load(operation)) {
    const std::optional<size_t> store = store_after(block, index);
    bits = store ? bits_changed(block, *store) : bits_kept(block, index);
  } else if (operation.direction == kWrite) {
    bits = bits_changed(block, index);
  }
  const uint64_t all = low_bits(int64_t{operation.access_size} * 8);
  return (bits & all) == 0 || (bits & all) == all ? kAllBits : bits;
}

}  // namespace bpfsamp::datatypes
