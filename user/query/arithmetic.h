// Integer and float operations on graph values. A condition is a value that is 0 or 1.
#pragma once

#include <linux/bpf.h>

#include <cstdint>

#include "query/graph.h"

namespace bpfsamp::query {

inline constexpr uint64_t kSignBit = 1ULL << 63;

#define BPFSAMP_OPERATOR(sign, operation)                                                  \
  inline Value operator sign(Value a, Value b) { return a.graph->apply(operation, a, b); } \
  inline Value operator sign(Value a, uint64_t b) { return a sign a.constant(b); }         \
  inline Value operator sign(uint64_t a, Value b) { return b.constant(a) sign b; }
BPFSAMP_OPERATOR(+, BPF_ADD)
BPFSAMP_OPERATOR(-, BPF_SUB)
BPFSAMP_OPERATOR(*, BPF_MUL)
BPFSAMP_OPERATOR(/, BPF_DIV)
BPFSAMP_OPERATOR(%, BPF_MOD)
BPFSAMP_OPERATOR(&, BPF_AND)
BPFSAMP_OPERATOR(|, BPF_OR)
BPFSAMP_OPERATOR(^, BPF_XOR)
BPFSAMP_OPERATOR(<<, BPF_LSH)  // The count must be below 64.
BPFSAMP_OPERATOR(>>, BPF_RSH)
#undef BPFSAMP_OPERATOR

[[nodiscard]] Value bit_field(Value value, int first, int count);
[[nodiscard]] Value nonzero(Value value);
[[nodiscard]] Value is_zero(Value value);
[[nodiscard]] Value less(Value a, Value b);
[[nodiscard]] Value signed_less(Value a, Value b);
[[nodiscard]] Value choose(Value condition, Value if_true, Value if_false);
[[nodiscard]] Value negate_if(Value condition, Value value);
[[nodiscard]] Value magnitude(Value value);
[[nodiscard]] Value sign_extend(Value value, int width);
// For any count: bits that leave are gone.
[[nodiscard]] Value shift(int operation, Value value, Value count);
[[nodiscard]] Value floor_log2(Value value);  // 0 for 0.
[[nodiscard]] Value count_ones(Value value);
// Counts up from 0, with one step per value below 16 and then eight per power of two.
[[nodiscard]] Value integer_bucket(Value value);

// The bits of an IEEE 754 number, since BPF has no floating point.
struct Float {
  Value bits;
  int width;

  [[nodiscard]] Value is_nan() const;
  [[nodiscard]] Value is_infinite() const;
  [[nodiscard]] Value is_denormal() const;
  // A signed integer that sorts like the number. Both zeros give 0.
  [[nodiscard]] Value rank() const;
  // Signed, and eight per power of two.
  [[nodiscard]] Value bucket() const;

 private:
  [[nodiscard]] int fraction_bits() const { return width == 32 ? 23 : 52; }
  [[nodiscard]] Value absolute() const;
  [[nodiscard]] Value infinity() const;
  [[nodiscard]] Value smallest_normal() const;
};

}  // namespace bpfsamp::query
