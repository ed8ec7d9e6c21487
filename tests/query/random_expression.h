#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <random>
#include <string>

#include "query/plan.h"

namespace bpfsamp::query {

using MaybeNumber = std::optional<uint64_t>;

struct RandomSample {
  std::array<MaybeNumber, 5> numbers;  // pid, addr, latency, arg0, k1
  std::string comm;
  std::string sym;

  [[nodiscard]] query_frame frame_for(const Plan& plan) const;
};

// An expression with as few parentheses as C needs, and its meaning in plain C++.
struct RandomExpression {
  std::string text;
  int precedence;
  bool is_signed;
  std::function<MaybeNumber(const RandomSample&)> value;
};

class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  uint64_t number();
  RandomSample sample();
  RandomExpression expression(int depth);

 private:
  size_t below(size_t limit) { return random_() % limit; }
  RandomExpression leaf();
  RandomExpression unary(int depth);
  RandomExpression binary(int depth);
  RandomExpression choice(int depth);

  std::mt19937_64 random_;
};

}  // namespace bpfsamp::query
