// What the grammars of queries and of metrics share. Slow to compile, so only for this folder.
#pragma once

#include <fmt/core.h>
#include <tao/pegtl.hpp>

#include "query/syntax.h"

namespace bpfsamp::query::grammar {

using namespace tao::pegtl;
using Kind = Token::Kind;

// The grammar never backtracks over an action, so actions can write tokens as they go.
struct Output {
  const Source& source;
  const char* operand;  // What one is, for errors.
  std::vector<Expression> expressions;
  std::vector<Token> postfix;
  std::vector<Token> waiting;  // Operators whose operands are still being read.
  int depth = 0;

  [[nodiscard]] size_t position(const char* at) const { return at - source.text.data(); }
  [[noreturn]] void refuse(const char* at, std::string_view cause, std::string fix = {}) const {
    throw source.mistake_at(position(at), cause, std::move(fix)).value();
  }
};

// For what people type out of habit where a syntax error is.
[[nodiscard]] std::string advice_for(std::string_view rest);

template <typename Rule, const char* kWhat>
struct Expected {
  using rule_t = Expected;
  using subs_t = type_list<Rule>;

  template <apply_mode kApply, rewind_mode kRewind, template <typename...> class Act,
            template <typename...> class Control, typename Input>
  static bool match(Input& in, Output& out) {
    if (Control<Rule>::template match<kApply, rewind_mode::required, Act, Control>(in, out)) {
      return true;
    }
    out.refuse(in.current(),
               fmt::format("syntax error: expected {}", kWhat[0] != 0 ? kWhat : out.operand),
               advice_for({in.current(), in.size()}));
  }
};

inline constexpr char kOperand[] = "";
inline constexpr char kClose[] = "an operator or ')'";
inline constexpr char kEnd[] = "an operator or the end";

struct Blank : star<sor<space, utf8::one<0xa0, 0xfeff>>> {};
template <typename Rule>
struct Next : seq<Blank, Expected<Rule, kOperand>> {};
struct Enter : success {};
struct Leave : success {};
template <typename Rule>
struct Nested : seq<Enter, Next<Rule>, Leave> {};

template <Kind kKind, size_t kOperands, typename Rule>
struct Operator : seq<Rule> {};
struct Finish : success {};
struct Another : success {};

template <typename Operand, typename... Signs>
struct Binary
    : seq<Operand, star<Operator<Kind::kBinary, 2, sor<Signs...>>, Next<Operand>, Finish>> {};

template <typename Rule>
struct Action : nothing<Rule> {};

template <Kind kKind>
struct Leaf {
  static void apply(const auto& in, Output& out) {
    out.postfix.push_back({kKind, in.string(), out.position(in.begin())});
  }
};

template <Kind kKind, size_t kOperands, typename Rule>
struct Action<Operator<kKind, kOperands, Rule>> {
  static void apply(const auto& in, Output& out) {
    out.waiting.push_back({kKind, in.string(), out.position(in.begin()), kOperands});
  }
};
template <>
struct Action<Another> {
  static void apply0(Output& out) { ++out.waiting.back().operands; }
};
template <>
struct Action<Finish> {
  static void apply0(Output& out) {
    out.postfix.push_back(std::move(out.waiting.back()));
    out.waiting.pop_back();
  }
};

template <>
struct Action<Enter> {
  static void apply(const auto& in, Output& out) {
    if (++out.depth <= kMaxNesting) return;
    out.refuse(in.begin(), fmt::format("nesting is deeper than the limit of {}", kMaxNesting),
               "simplify the expression");
  }
};
template <>
struct Action<Leave> {
  static void apply0(Output& out) { --out.depth; }
};

template <typename Rule>
[[nodiscard]] Result<Output> parse_as(const Source& source, const char* operand) {
  if (source.text.size() > kMaxExpressionBytes) {
    return mistake(
        fmt::format("{} is longer than the limit of {} bytes", source.option, kMaxExpressionBytes),
        "shorten it; one pattern after ~ can stand for many names");
  }
  memory_input<tracking_mode::lazy> input(source.text, "");
  Output output{source, operand};
  try {
    tao::pegtl::parse<Rule, Action>(input, output);
  } catch (Error& error) {
    return Unexpected(std::move(error));
  }
  return output;
}

}  // namespace bpfsamp::query::grammar
