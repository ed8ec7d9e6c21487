#include "query/syntax.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
#include "query/fields.h"
#include "query/grammar.h"

namespace bpfsamp::query {
namespace grammar {

std::string advice_for(std::string_view rest) {
  const std::string word = lower_case(rest.substr(0, rest.find_first_of(" (")));
  if (rest.starts_with("=~")) return "match a pattern with ~";
  if (rest.starts_with('=')) return "the comparisons are == != < <= > >=";
  if (word == "and" || word == "or") return "join conditions with && and ||";
  if (rest.starts_with("“") || rest.starts_with("‘")) return "use straight quotes";
  return {};
}

constexpr char kColon[] = "an operator or ':'";
constexpr char kLane[] = "a lane number and ']'";
constexpr char kQuote[] = "a closing quote";

struct Choice;
struct Number : seq<opt<one<'.'>>, digit,
                    sor<seq<one<'x', 'X'>, star<identifier_other>>,
                        star<sor<seq<one<'e', 'E'>, one<'+', '-'>>, identifier_other, one<'.'>>>>> {
};
template <char kMark>
struct Quoted : seq<one<kMark>, star<sor<seq<one<'\\'>, any>, not_one<kMark>>>,
                    Expected<one<kMark>, kQuote>> {};
struct String : sor<Quoted<'"'>, Quoted<'\''>> {};
struct Lane : seq<Blank, one<'['>, Blank, Expected<seq<plus<digit>, Blank, one<']'>>, kLane>> {};
struct Field : seq<identifier, star<sor<identifier_other, one<'.'>>>, opt<Lane>> {};
struct Group : seq<one<'('>, Nested<Choice>, Expected<one<')'>, kClose>> {};
struct Call : seq<at<identifier, Blank, one<'('>>, Operator<Kind::kCall, 1, identifier>, Blank,
                  Group, Finish> {};
struct Unary : sor<seq<Operator<Kind::kUnary, 1, one<'-', '+', '~', '!'>>, Nested<Unary>, Finish>,
                   seq<sor<Number, String, Group, Call, Field>, Blank>> {};

template <Kind kKind, typename Operand, typename Sign>
struct Chain : seq<Operand, opt<Operator<kKind, 2, Sign>, Next<Operand>,
                                star<Sign, Next<Operand>, Another>, Finish>> {};
template <char kSign>
struct Single : seq<one<kSign>, not_at<one<kSign>>> {};

struct Product : Binary<Unary, one<'*', '/', '%'>> {};
struct Sum : Binary<Product, one<'+', '-'>> {};
struct Shift : Binary<Sum, two<'<'>, two<'>'>> {};
struct Order : Binary<Shift, seq<one<'<', '>'>, opt<one<'='>>>> {};
struct EqualitySign : sor<two<'='>, seq<one<'!'>, one<'=', '~'>>, one<'~'>> {};
struct Equality : Binary<Order, EqualitySign> {};
struct BitAnd : Binary<Equality, Single<'&'>> {};
struct BitXor : Binary<BitAnd, one<'^'>> {};
struct BitOr : Binary<BitXor, Single<'|'>> {};
struct All : Chain<Kind::kAll, BitOr, two<'&'>> {};
struct Any : Chain<Kind::kAny, All, two<'|'>> {};
struct Choice : seq<Any, opt<Operator<Kind::kChoice, 3, one<'?'>>, Nested<Choice>,
                             Expected<one<':'>, kColon>, Nested<Choice>, Finish>> {};
struct Item : Expected<Choice, kOperand> {};
struct ItemEnd : sor<one<','>, eof> {};
struct List : until<eof, Blank, sor<ItemEnd, seq<Item, Expected<ItemEnd, kEnd>>>> {};

template <>
struct Action<Number> : Leaf<Kind::kNumber> {};
template <>
struct Action<String> : Leaf<Kind::kString> {};
template <>
struct Action<Field> : Leaf<Kind::kField> {};

// A name without quotes, such as my-app or lib*.so, would fail later with a puzzling message.
template <>
struct Action<EqualitySign> {
  static void apply(const auto& in, Output& out) {
    const Token& left = out.postfix.back();
    if (left.kind != Kind::kField || !is_name_field(left.text)) return;
    const std::string_view rest = trim(out.source.text.substr(out.position(in.end())));
    const std::string_view name = rest.substr(0, rest.find_first_of(" \t\r\n()&|,=\"'"));
    if (name.empty() || (name.front() & 0x80) != 0) return;
    out.refuse(name.data(), fmt::format("{} is compared with a quoted name", left.text),
               fmt::format(R"(write {} {} "{}", and keep the shell from removing the quotes)",
                           left.text, in.string_view(), printable(name)));
  }
};

template <>
struct Action<Item> {
  static void apply(const auto& in, Output& out) {
    out.expressions.push_back({std::string(trim(in.string_view())), std::move(out.postfix)});
    out.postfix.clear();
  }
};

}  // namespace grammar

namespace {

std::string on_one_line(std::string_view text) {
  std::string line(text);
  std::ranges::replace_if(line, [](char c) { return c == '\t' || c == '\r' || c == '\n'; }, ' ');
  return printable(line);
}

size_t characters_in(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

Unexpected Source::mistake_at(size_t position, std::string_view cause, std::string fix) const {
  constexpr size_t kContext = 48;
  const size_t start = position - std::min(position, kContext);
  const std::string before =
      (start > 0 ? "..." : "") + on_one_line(text.substr(start, position - start));
  const std::string after = on_one_line(text.substr(position, kContext)) +
                            (text.size() - position > kContext ? "..." : "");
  return mistake(fmt::format("{} at position {}: {}\n  {}{}\n  {}^", option,
                             characters_in(text.substr(0, position)) + 1, cause, before, after,
                             std::string(characters_in(before), ' ')),
                 std::move(fix));
}

Result<std::vector<Expression>> parse(const Source& source) {
  return TRY(grammar::parse_as<grammar::List>(source, "a field, a number or a quoted name"))
      .expressions;
}

}  // namespace bpfsamp::query
