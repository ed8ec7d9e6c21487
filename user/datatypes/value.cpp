#include "datatypes/value.h"

#include <cstdlib>
#include <numeric>

namespace bpfsamp::datatypes {
namespace {

constexpr int64_t kMaxFactor = 1 << 20;

bool is_within(int64_t number, int64_t limit) { return number > -limit && number < limit; }

Value::Link checked_link(uint32_t origin, int64_t factor, int64_t delta) {
  if (origin == 0 || factor == 0 || !is_within(factor, kMaxFactor) || !is_within(delta, kMaxBytes))
    return {};
  return {origin, static_cast<int32_t>(factor), delta};
}

Value checked(const Value& value) {
  return is_within(value.offset, kMaxBytes) && value.stride < kMaxBytes ? value : Value{};
}

}  // namespace

Value Value::exact(Base base, int64_t offset, uint32_t id) {
  return checked({.base = base, .id = id, .offset = offset, .stride = 0});
}

Value Value::object(const TypeTable& types, TypeId type, Extent extent) {
  if (types[type].kind == Type::Kind::kNone) return {};
  const bool is_array = types[type].kind == Type::Kind::kArray;
  return {Base::kObject, is_array ? Extent::kArray : extent, is_array ? types[type].element : type,
          0, 0};
}

std::array<Value, 2> Value::choices() const {
  const Value low{base, extent, id, offset, 0};
  return {low, low.plus(stride)};
}

Value Value::plus(int64_t number) const {
  if (!is_within(number, kMaxBytes)) return {};
  Value sum = *this;
  sum.offset += number;
  sum.link = checked_link(link.origin, link.factor, link.delta + number);
  return checked(sum);
}

Value Value::plus(const Value& other) const {
  if (other.is_exact(Base::kZero)) return plus(other.offset);
  if (is_exact(Base::kZero)) return other.plus(offset);
  if (!is_number() && !other.is_number()) return {};
  Value sum = is_number() ? other : *this;
  // Compilers fold a member's offset into an index, but what is taken from one, as in c - '0', is
  // the program's.
  const auto counted = [&](const Value& term) {
    const bool is_index = term.is_number() && !sum.is_number() && term.offset < 0 && !term.is_pair;
    return is_index ? ((term.offset % term.stride) + term.stride) % term.stride : term.offset;
  };
  sum.offset = counted(*this) + counted(other);
  sum.stride = std::gcd(stride, other.stride);
  sum.is_pair = (is_pair && other.stride == 0) || (other.is_pair && stride == 0);
  sum.link = {};
  if (sum.is_number() && link.origin != 0 && link.origin == other.link.origin) {
    sum.link =
        checked_link(link.origin, link.factor + other.link.factor, link.delta + other.link.delta);
    if (sum.link.origin != 0 && stride % link.factor == 0)
      sum.stride = std::abs(stride / link.factor * sum.link.factor);
    sum.is_pair = is_pair && other.is_pair && sum.stride == stride + other.stride;
  }
  return checked(sum);
}

Value Value::times(int64_t number) const {
  if (number == 1) return *this;
  if (!is_within(number, kMaxFactor)) return {};
  const Value factor = is_number() ? *this : Value{};
  return checked({.offset = factor.offset * number,
                  .stride = std::abs(factor.stride * number),
                  .is_pair = factor.is_pair && number > 0,
                  .link = checked_link(link.origin, link.factor * number, link.delta * number)});
}

Value Value::or_else(const Value& other) const {
  Value both{base, extent, id, offset,
             std::gcd(std::gcd(stride, other.stride), other.offset - offset)};
  const int64_t low = std::min(offset, other.offset);
  const auto is_few = [](const Value& value) { return value.stride == 0 || value.is_pair; };
  if (both.stride != 0 && is_few(*this) && is_few(other) &&
      std::max(offset + stride, other.offset + other.stride) == low + both.stride) {
    both.offset = low;
    both.is_pair = true;
  }
  return both;
}

}  // namespace bpfsamp::datatypes
