#include "query/arithmetic.h"

namespace bpfsamp::query {

Value bit_field(Value value, int first, int count) {
  return (value >> first) & (~0ULL >> (64 - count));
}

Value nonzero(Value value) {
  const int bits = value.node().bits;
  if (bits <= 1) return value;
  return (bits < 64 ? 0 - value : (0 - value) | value) >> 63;
}

Value is_zero(Value value) { return nonzero(value) ^ 1; }

// The borrow of a - b. It is simpler to find where an operand's top bit is known to be clear.
Value less(Value a, Value b) {
  const bool small_a = a.node().bits < 64;
  const bool small_b = b.node().bits < 64;
  if (small_a && small_b) return (a - b) >> 63;
  if (small_a) return ((a - b) | b) >> 63;
  if (small_b) return ((a - b) & (a ^ ~0ULL)) >> 63;
  return (a ^ ((a ^ b) | ((a - b) ^ b))) >> 63;
}

Value signed_less(Value a, Value b) { return less(a, b) ^ (a >> 63) ^ (b >> 63); }

Value choose(Value condition, Value if_true, Value if_false) {
  if (condition.is_constant()) return condition.is(0) ? if_false : if_true;
  return if_true.id == if_false.id ? if_true : (condition * (if_true ^ if_false)) ^ if_false;
}

Value negate_if(Value condition, Value value) { return (1 - (condition << 1)) * value; }

Value magnitude(Value value) { return negate_if(value >> 63, value); }

Value sign_extend(Value value, int width) {
  return value.graph->apply(BPF_ARSH, value << (64 - width), value.constant(64 - width));
}

Value shift(int operation, Value value, Value count) {
  const Value too_far = nonzero(count >> 6);
  if (operation == BPF_ARSH)
    return value.graph->apply(operation, value, (count | too_far * 63) & 63);
  return value.graph->apply(operation, value, count & 63) * (too_far ^ 1);
}

Value floor_log2(Value value) {
  Value result = value.constant(0);
  for (int power = 5; power >= 0; --power) {
    const Value step = nonzero(value >> (1 << power)) << power;
    value = value >> step;
    result = result | step;
  }
  return result;
}

Value count_ones(Value value) {
  value = value - ((value >> 1) & 0x5555555555555555);
  value = (value & 0x3333333333333333) + ((value >> 2) & 0x3333333333333333);
  return (((value + (value >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101) >> 56;
}

Value integer_bucket(Value value) {
  const Value dropped_bits = floor_log2(value >> 3);
  return (dropped_bits << 3) + (value >> dropped_bits);
}

Value Float::absolute() const { return bit_field(bits, 0, width - 1); }
Value Float::smallest_normal() const { return bits.constant(1ULL << fraction_bits()); }
Value Float::infinity() const { return (1ULL << (width - 1)) - smallest_normal(); }

Value Float::is_nan() const { return less(infinity(), absolute()); }
Value Float::is_infinite() const { return is_zero(absolute() ^ infinity()); }
Value Float::is_denormal() const {
  return nonzero(absolute()) & less(absolute(), smallest_normal());
}

Value Float::rank() const { return negate_if(bits >> (width - 1), absolute()); }

// Denormals are evenly spaced like integers. Above them, the leading bits are the bucket.
Value Float::bucket() const {
  const Value normal =
      (absolute() >> (fraction_bits() - 3)) + (integer_bucket(smallest_normal()) - 8);
  return negate_if(bits >> (width - 1),
                   choose(less(absolute(), smallest_normal()), integer_bucket(absolute()), normal));
}

}  // namespace bpfsamp::query
