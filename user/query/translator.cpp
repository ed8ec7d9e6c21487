#include "query/translator.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "base/text.h"
#include "query/arithmetic.h"
#include "query/literals.h"

namespace bpfsamp::query {
namespace {

using Type = Term::Type;

constexpr size_t kCommBytes = 15;

Term integer_term(Value value, Value present, Notation notation = Notation::kDecimal) {
  return {Type::kInteger, value, present, notation};
}

Notation common_notation(const Term& a, const Term& b) {
  for (const Notation notation : {Notation::kSigned, Notation::kHex, Notation::kDuration}) {
    if (a.notation == notation || b.notation == notation) return notation;
  }
  return Notation::kDecimal;
}

Unexpected not_an_integer(const Term& term) {
  switch (term.type) {
    case Type::kFloat:
      return mistake(
          fmt::format("{} is a float, not an integer", term.text),
          "compare it, pass it to nan(), inf() or denormal(), or read its bits as u32 or u64");
    case Type::kFloatLiteral:
      return mistake(fmt::format("{} is a float, not an integer", term.text),
                     "a float literal can only be compared with an f32 or f64 lane");
    case Type::kLanes:
      return mistake(fmt::format("{} is several lanes", term.text),
                     fmt::format("pick one, as in {}[0], or pass all to nan(), inf() or denormal()",
                                 term.text));
    case Type::kKeyOnly:
      return mistake(fmt::format("{} can only be a key of its own", term.text),
                     fmt::format("use --by {}", term.text));
    case Type::kString:
      return mistake(
          fmt::format("\"{}\" is a name, not a number", printable(term.text)),
          "compare it with a field such as comm or sym; fields and numbers have no quotes");
    default:
      return mistake(fmt::format("{} is a name, not a number", term.text),
                     "compare it with a quoted name, using ==, != or ~");
  }
}

bool is_comparison(std::string_view sign) {
  return sign == "==" || sign == "!=" || sign == "<" || sign == "<=" || sign == ">" || sign == ">=";
}

Value compare(std::string_view sign, Value a, Value b, bool is_signed) {
  const auto below = is_signed ? signed_less : less;
  if (sign == "==") return is_zero(a ^ b);
  if (sign == "!=") return nonzero(a ^ b);
  if (sign == "<") return below(a, b);
  if (sign == ">") return below(b, a);
  return (sign == "<=" ? below(b, a) : below(a, b)) ^ 1;
}

Value calculate(char sign, Value a, Value b, bool is_signed) {
  switch (sign) {
    case '+':
      return a + b;
    case '-':
      return a - b;
    case '*':
      return a * b;
    case '/':
      return is_signed ? negate_if((a ^ b) >> 63, magnitude(a) / magnitude(b)) : a / b;
    case '%':
      return is_signed ? negate_if(a >> 63, magnitude(a) % magnitude(b)) : a % b;
    case '&':
      return a & b;
    case '|':
      return a | b;
    case '^':
      return a ^ b;
    case '<':
      return shift(BPF_LSH, a, b);
    default:
      return shift(is_signed ? BPF_ARSH : BPF_RSH, a, b);
  }
}

Result<Float> as_float(const Term& term, const Term& lane) {
  if (term.type == Type::kFloat && term.width == lane.width) return Float{term.value, lane.width};
  std::string literal = term.text;
  if (term.type == Type::kInteger && term.value.is_constant()) {
    // A number as it was typed is never negative.
    const uint64_t number = term.value.node().number;
    literal =
        term.text.empty() ? std::to_string(static_cast<int64_t>(number)) : std::to_string(number);
  } else if (term.type != Type::kFloatLiteral) {
    return mistake(fmt::format("{} can only be compared with a literal or another f{} lane",
                               lane.text, lane.width));
  }
  return Float{lane.value.constant(TRY(float_bits(literal, lane.width))), lane.width};
}

Result<Term> compare_floats(std::string_view sign, const Term& left, const Term& right) {
  const Term& lane = left.type == Type::kFloat ? left : right;
  const Float a = TRY(as_float(left, lane));
  const Float b = TRY(as_float(right, lane));
  const Value unordered = a.is_nan() | b.is_nan();
  const Value outcome = compare(sign, a.rank(), b.rank(), true);
  return integer_term(sign == "!=" ? outcome | unordered : outcome & (unordered ^ 1),
                      left.present & right.present);
}

Unexpected not_a_word(const Term& field, const std::string& text) {
  constexpr size_t kMostListed = 32;
  std::vector<std::string> words(field.vocabulary.begin(), field.vocabulary.end());
  std::erase(words, "");
  std::string fix = fmt::format("it is one of \"{}\"", fmt::join(words, "\" \""));
  if (words.size() > kMostListed) {
    const std::string nearest = nearest_name(text, words);
    fix = nearest.empty() ? fmt::format("it is a name such as \"{}\"", words[1])
                          : fmt::format("did you mean \"{}\"?", nearest);
  }
  return mistake(fmt::format("{} is never \"{}\"", field.text, printable(text)), std::move(fix));
}

Result<Term> compare_word(const Term& field, const std::string& text, bool glob, bool negated) {
  const std::string wanted = lower_case(trim(text));
  std::map<uint64_t, uint64_t> matching;  // A bit for each of 64 words.
  for (size_t i = 0; i < field.vocabulary.size(); ++i) {
    const std::string word = lower_case(field.vocabulary[i]);
    if (!word.empty() && (glob ? glob_matches(wanted, word) : wanted == word))
      matching[i / 64] |= 1ULL << (i % 64);
  }
  if (matching.empty()) return not_a_word(field, text);
  Value matches = field.value.constant(0);
  for (const auto& [group, bits] : matching)
    matches = matches | ((bits >> (field.value & 63)) & is_zero((field.value >> 6) ^ group));
  return integer_term((matches & 1) ^ uint64_t{negated}, field.present);
}

Result<Term> compare_name(std::string_view sign, const Term& field, std::string text) {
  const bool glob = sign.ends_with('~');
  const bool negated = sign.starts_with('!');
  if (field.type == Type::kWord) return compare_word(field, text, glob, negated);
  // The kernel cuts a task's name, so the whole name would never match.
  if (field.test.name == Name::kComm && (!glob || text.find_first_of("*[\\") >= kCommBytes)) {
    text = text.substr(0, kCommBytes);
  }
  return Term{.type = Type::kNameTest,
              .test = {field.test.name, {{text, glob}}, field.test.text},
              .negated = negated};
}

Result<Term> classify(const std::string& function, const Term& argument) {
  if (argument.type != Type::kFloat && argument.type != Type::kLanes) {
    return mistake(fmt::format("{}() takes float lanes", function),
                   fmt::format("write {0}(xmm0.f32[0]), or {0}(xmm0.f32) for any lane", function));
  }
  Value any = argument.present.constant(0);
  for (const Value bits :
       argument.type == Type::kLanes ? argument.parts : std::vector{argument.value}) {
    const Float lane{bits, argument.width};
    any = any | (function == "nan"   ? lane.is_nan()
                 : function == "inf" ? lane.is_infinite()
                                     : lane.is_denormal());
  }
  return integer_term(any, argument.present);
}

}  // namespace

Result<Term> Translator::translate(const Source& source, const Expression& expression, Use use) {
  const auto located = [&](Result<Term> result, const Token& token) -> Result<Term> {
    if (result) return result;
    return source.mistake_at(token.position, result.error().cause, result.error().fix);
  };
  std::vector<Term> stack;
  for (const Token& token : expression.postfix) {
    Term term = TRY(located(apply(token, std::span(stack).last(token.operands)), token));
    stack.resize(stack.size() - token.operands);
    stack.push_back(std::move(term));
  }
  return located(for_use(stack.back(), use), expression.postfix.back());
}

Result<Term> Translator::for_use(const Term& term, Use use) {
  const bool is_named =
      term.type == Type::kWord || term.type == Type::kName || term.type == Type::kKeyOnly;
  if (use == Use::kKey && is_named) return term;
  if ((use == Use::kKey || use == Use::kHistogram) && term.type == Type::kFloat) return term;
  return integer(term);
}

Result<Term> Translator::apply(const Token& token, std::span<Term> operands) {
  switch (token.kind) {
    case Token::Kind::kNumber:
      return number_literal(graph_, token.text);
    case Token::Kind::kString:
      return string_literal(token.text);
    case Token::Kind::kField:
      return fields_.find(token.text);
    case Token::Kind::kCall:
      return call(lower_case(token.text), operands[0]);
    case Token::Kind::kUnary:
      return unary(token.text[0], operands[0]);
    case Token::Kind::kBinary:
      return binary(token.text, operands[0], operands[1]);
    case Token::Kind::kChoice:
      return choice(operands);
    default:
      return chain(token.kind == Token::Kind::kAny, operands);
  }
}

Result<Term> Translator::integer(const Term& term) {
  if (term.type == Type::kInteger) return term;
  if (term.type != Type::kNameTest) return not_an_integer(term);
  const Term verdict = TRY(fields_.verdict(term.test));
  return integer_term(verdict.value ^ uint64_t{term.negated}, verdict.present);
}

Result<Term> Translator::call(const std::string& function, const Term& argument) {
  if (function == "denormal" || function == "nan" || function == "inf")
    return classify(function, argument);
  const std::vector<std::string> known = {"signed", "unsigned", "hex",      "log2", "popcount",
                                          "str",    "path",     "denormal", "nan",  "inf"};
  if (std::ranges::count(known, function) == 0) {
    const std::string nearest = nearest_name(function, known);
    return mistake(fmt::format("unknown function '{}'", function),
                   nearest.empty() ? fmt::format("there are {}", fmt::join(known, ", "))
                                   : fmt::format("did you mean '{}'?", nearest));
  }
  if (function == "str" && argument.notation == Notation::kText) return argument;
  const Term x = TRY(integer(argument));
  if (function == "str" || function == "path") {
    Term text = TRY(fields_.text({function == "str" ? Text::Kind::kString : Text::Kind::kPath}, x));
    text.text = function + "()";
    return text;
  }
  if (function == "signed")
    return integer_term(sign_extend(x.value, x.width), x.present, Notation::kSigned);
  if (function == "log2") return integer_term(floor_log2(x.value), x.present);
  if (function == "popcount") return integer_term(count_ones(x.value), x.present);
  return integer_term(x.value, x.present, function == "hex" ? Notation::kHex : Notation::kDecimal);
}

Result<Term> Translator::unary(char sign, Term operand) {
  if (sign == '!' && operand.type == Type::kNameTest) {
    operand.negated = !operand.negated;
    return operand;
  }
  if ((sign == '-' || sign == '+') &&
      (operand.type == Type::kFloat || operand.type == Type::kFloatLiteral)) {
    if (sign == '+') return operand;
    operand.text = operand.text.starts_with('-') ? operand.text.substr(1) : '-' + operand.text;
    if (operand.type == Type::kFloat) operand.value = operand.value ^ (1ULL << (operand.width - 1));
    return operand;
  }
  const Term x = TRY(integer(operand));
  if (sign == '!') return integer_term(is_zero(x.value), x.present);
  if (sign == '+') return x;
  return integer_term(sign == '-' ? 0 - x.value : x.value ^ ~0ULL, x.present, x.notation);
}

Result<Term> Translator::binary(std::string_view sign, const Term& left, const Term& right) {
  const bool glob = sign.ends_with('~');
  const auto is_named = [](const Term& term) {
    return term.type == Type::kName || term.type == Type::kWord;
  };
  if (glob || sign == "==" || sign == "!=") {
    if (is_named(left) && right.type == Type::kString) return compare_name(sign, left, right.text);
    if (!glob && is_named(right) && left.type == Type::kString)
      return compare_name(sign, right, left.text);
  }
  if (glob && left.type != Type::kKeyOnly) {
    return mistake(fmt::format("{} matches a name with a quoted pattern", sign),
                   fmt::format("write it like sym {} \"std::*\"", sign));
  }
  if (is_comparison(sign) && (left.type == Type::kFloat || right.type == Type::kFloat)) {
    return compare_floats(sign, left, right);
  }
  const Term a = TRY(integer(left));
  const Term b = TRY(integer(right));
  const Notation notation = sign == "<<" || sign == ">>" ? a.notation : common_notation(a, b);
  const bool is_signed = notation == Notation::kSigned;
  const Value present = a.present & b.present;
  if (is_comparison(sign)) return integer_term(compare(sign, a.value, b.value, is_signed), present);
  // Dividing a duration changes its unit.
  const bool is_plain = notation == Notation::kDuration && (sign == "/" || sign == ">>");
  return integer_term(calculate(sign[0], a.value, b.value, is_signed), present,
                      is_plain ? Notation::kDecimal : notation);
}

// A list of names to keep (== and ||) or to leave out (!= and &&) needs only one verdict bit.
Result<Term> Translator::chain(bool any, std::span<Term> operands) {
  std::vector<Term*> merged;
  std::map<std::pair<Name, size_t>, Term*> lists;
  for (Term& operand : operands) {
    Term* list = &operand;
    if (operand.type == Type::kNameTest && operand.negated != any) {
      list = lists.try_emplace({operand.test.name, operand.test.text}, &operand).first->second;
    }
    if (list == &operand) {
      merged.push_back(list);
    } else {
      list->test.patterns.push_back(operand.test.patterns.front());
    }
  }
  Value outcome = graph_.constant(any ? 0 : 1);
  for (const Term* operand : merged) {
    const Term x = TRY(integer(*operand));
    const Value holds = nonzero(x.value) & x.present;
    outcome = any ? outcome | holds : outcome & holds;
  }
  return integer_term(outcome, graph_.constant(1));
}

Result<Term> Translator::choice(std::span<Term> operands) {
  const Term condition = TRY(integer(operands[0]));
  const Term a = TRY(integer(operands[1]));
  const Term b = TRY(integer(operands[2]));
  const Value holds = nonzero(condition.value);
  return integer_term(choose(holds, a.value, b.value),
                      condition.present & choose(holds, a.present, b.present),
                      common_notation(a, b));
}

}  // namespace bpfsamp::query
