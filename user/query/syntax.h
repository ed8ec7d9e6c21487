#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace bpfsamp::query {

inline constexpr size_t kMaxExpressionBytes = 65536;
inline constexpr int kMaxNesting = 64;

// The text of one option, for errors that point into it.
struct Source {
  std::string_view option;
  std::string_view text;

  [[nodiscard]] Unexpected mistake_at(size_t position, std::string_view cause,
                                      std::string fix = {}) const;
};

struct Token {
  enum class Kind { kNumber, kString, kField, kCall, kUnary, kBinary, kAll, kAny, kChoice };

  Kind kind;
  std::string text;  // The literal, the name or the operator.
  size_t position;
  size_t operands = 0;
};

struct Expression {
  std::string title;
  std::vector<Token> postfix;  // Flat, so that a long chain needs no deep recursion.
};

// A comma list. Empty items are left out.
[[nodiscard]] Result<std::vector<Expression>> parse(const Source& source);
// A metric's formula in perf's syntax. Names keep their escapes, and a kChoice's operands are in
// the order of `A if CONDITION else B`.
[[nodiscard]] Result<std::vector<Token>> parse_formula(const Source& source);

}  // namespace bpfsamp::query
