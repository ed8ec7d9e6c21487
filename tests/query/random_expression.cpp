#include "random_expression.h"

#include <bit>

#include <fmt/core.h>

#include "frames.h"

namespace bpfsamp::query {
namespace {

constexpr const char* kNumberNames[] = {"pid", "addr", "latency", "arg0", "reg.r16"};
constexpr const char* kTexts[] = {"a", "ab", "b"};
constexpr int kTightest = 11;

std::string within(int precedence, const RandomExpression& operand) {
  return operand.precedence < precedence ? '(' + operand.text + ')' : operand.text;
}

// 128 bits hold either reading of both operands, so nothing here overflows.
uint64_t plain_binary(const std::string& sign, uint64_t a, uint64_t b, bool is_signed) {
  const __int128 x = is_signed ? __int128{static_cast<int64_t>(a)} : __int128{a};
  const __int128 y = is_signed ? __int128{static_cast<int64_t>(b)} : __int128{b};
  if (sign == "*") return a * b;
  if (sign == "/") return b == 0 ? 0 : x / y;
  if (sign == "%") return b == 0 ? x : x % y;
  if (sign == "+") return a + b;
  if (sign == "-") return a - b;
  if (sign == "<<") return b < 64 ? a << b : 0;
  if (sign == ">>") return x >> std::min<uint64_t>(b, 64);
  if (sign == "<") return x < y;
  if (sign == "<=") return x <= y;
  if (sign == ">") return x > y;
  if (sign == ">=") return x >= y;
  if (sign == "==") return a == b;
  if (sign == "!=") return a != b;
  if (sign == "&") return a & b;
  return sign == "^" ? a ^ b : a | b;
}

uint64_t plain_unary(const std::string& name, uint64_t x) {
  if (name == "-") return -x;
  if (name == "~") return ~x;
  if (name == "!") return x == 0;
  if (name == "log2") return x == 0 ? 0 : 63 - std::countl_zero(x);
  return name == "popcount" ? std::popcount(x) : x;
}

uint64_t verdict_on(const std::vector<NameTest>& tests, const std::string& name) {
  uint64_t verdict = 0;
  for (size_t i = 0; i < tests.size(); ++i) verdict |= uint64_t{tests[i].matches(name)} << i;
  return verdict;
}

}  // namespace

query_frame RandomSample::frame_for(const Plan& plan) const {
  query_frame frame = frame_with({{INPUT_COMM_VERDICT, verdict_on(plan.comm_tests, comm)},
                                  {INPUT_CODE_VERDICT, verdict_on(plan.code_tests, sym)}});
  const std::pair<input, __u64*> places[] = {{INPUT_PID, &frame.inputs[INPUT_PID]},
                                             {INPUT_ADDR, &frame.inputs[INPUT_ADDR]},
                                             {INPUT_LATENCY, &frame.inputs[INPUT_LATENCY]},
                                             {INPUT_REGISTERS, &frame.registers[MAX_REGISTERS]},
                                             {INPUT_VECTORS, &frame.vectors[0]}};
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (!numbers[i]) continue;
    frame.missing &= ~INPUT_BIT(places[i].first);
    *places[i].second = *numbers[i];
  }
  return frame;
}

uint64_t Generator::number() {
  const uint64_t choices[] = {below(3),   below(70),
                              -below(4),  (1ULL << below(64)) - below(2),
                              random_(),  random_() >> below(64),
                              1ULL << 63, 0x7fffffff + below(2)};
  return choices[below(std::size(choices))];
}

RandomSample Generator::sample() {
  RandomSample sample{.comm = kTexts[below(3)], .sym = kTexts[below(3)]};
  for (MaybeNumber& field : sample.numbers) {
    if (below(10) > 0) field = number();
  }
  return sample;
}

RandomExpression Generator::expression(int depth) {
  const size_t kind = below(16);
  if (depth == 0 || kind == 0) return leaf();
  if (kind == 1) return choice(depth - 1);
  return kind < 6 ? unary(depth - 1) : binary(depth - 1);
}

RandomExpression Generator::leaf() {
  const size_t kind = below(9);
  if (kind < 5) {
    return {kNumberNames[kind], kTightest, false,
            [=](const RandomSample& sample) { return sample.numbers[kind]; }};
  }
  if (kind < 7) {
    const uint64_t x = number();
    return {kind == 5 ? std::to_string(x) : fmt::format("{:#x}", x), kTightest, false,
            [=](const RandomSample&) { return x; }};
  }
  const std::string text = kTexts[below(3)];
  const bool negated = below(2) == 0;
  const bool glob = below(3) == 0;
  return {fmt::format("{} {}{} \"{}{}\"", kind == 7 ? "comm" : "sym",
                      negated ? "!"
                      : glob  ? ""
                              : "=",
                      glob ? "~" : "=", text, glob ? "*" : ""),
          6, false, [=](const RandomSample& sample) {
            const std::string& name = kind == 7 ? sample.comm : sample.sym;
            return (glob ? name.starts_with(text) : name == text) != negated;
          }};
}

RandomExpression Generator::unary(int depth) {
  const char* names[] = {"-", "~", "!", "!", "signed", "signed", "unsigned", "log2", "popcount"};
  const std::string name = names[below(std::size(names))];
  const RandomExpression x = expression(depth);
  return {name + within(name.size() == 1 ? kTightest : kTightest + 1, x), kTightest,
          name == "signed" || (x.is_signed && (name == "-" || name == "~")),
          [name, operand = x.value](const RandomSample& sample) {
            const MaybeNumber value = operand(sample);
            return value ? MaybeNumber(plain_unary(name, *value)) : std::nullopt;
          }};
}

RandomExpression Generator::binary(int depth) {
  const std::pair<const char*, int> signs[] = {
      {"*", 10}, {"/", 10}, {"%", 10}, {"+", 9},  {"-", 9},  {"<<", 8}, {">>", 8}, {"<", 7},
      {"<=", 7}, {">", 7},  {">=", 7}, {"==", 6}, {"!=", 6}, {"&", 5},  {"^", 4},  {"|", 3},
      {"&&", 2}, {"&&", 2}, {"&&", 2}, {"||", 1}, {"||", 1}, {"||", 1}};
  const auto picked = signs[below(std::size(signs))];
  const std::string sign = picked.first;
  const int precedence = picked.second;
  const RandomExpression a = expression(depth);
  const RandomExpression b = expression(depth);
  const bool is_signed = a.is_signed || (b.is_signed && precedence != 8);
  const bool is_condition = precedence <= 2 || precedence == 6 || precedence == 7;
  return {within(precedence, a) + sign + within(precedence + 1, b), precedence,
          is_signed && !is_condition,
          [sign, is_signed, left = a.value,
           right = b.value](const RandomSample& sample) -> MaybeNumber {
            const MaybeNumber x = left(sample);
            const MaybeNumber y = right(sample);
            if (sign == "&&") return x.value_or(0) != 0 && y.value_or(0) != 0;
            if (sign == "||") return x.value_or(0) != 0 || y.value_or(0) != 0;
            if (!x || !y) return std::nullopt;
            return plain_binary(sign, *x, *y, is_signed);
          }};
}

RandomExpression Generator::choice(int depth) {
  const RandomExpression condition = expression(depth);
  const RandomExpression a = expression(depth);
  const RandomExpression b = expression(depth);
  return {within(1, condition) + " ? " + a.text + " : " + b.text, 0, a.is_signed || b.is_signed,
          [=](const RandomSample& sample) {
            const MaybeNumber holds = condition.value(sample);
            return !holds ? std::nullopt : *holds != 0 ? a.value(sample) : b.value(sample);
          }};
}

}  // namespace bpfsamp::query
