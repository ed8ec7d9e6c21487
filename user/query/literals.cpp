#include "query/literals.h"

#include <algorithm>
#include <bit>
#include <charconv>

#include <fmt/core.h>

#include "base/text.h"

namespace bpfsamp::query {
namespace {

template <typename Number, typename Bits>
Result<uint64_t> read_float(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (end != text.end()) return mistake(fmt::format("'{}' is not a number", text));
  if (error != std::errc()) {
    return mistake(fmt::format("{} is outside the range of f{}", text, sizeof number * 8));
  }
  return std::bit_cast<Bits>(number);
}

// "1.5ms"
Result<uint64_t> duration_in_ns(std::string_view text) {
  const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
  const auto* unit = std::ranges::find(kTimeUnits, text.substr(number.size()), &TimeUnit::name);
  const size_t point = std::min(number.find('.'), number.size());
  const std::string_view fraction = number.substr(std::min(point + 1, number.size()));
  const auto digits = parse_digits(fmt::format("{}{}", number.substr(0, point), fraction), 10);
  uint64_t step = unit == std::end(kTimeUnits) ? 0 : unit->ns;
  for (size_t i = 0; i < fraction.size(); ++i) step /= 10;
  if (digits && step != 0 && *digits <= UINT64_MAX / step) return *digits * step;
  return mistake(fmt::format("'{}' is not a whole number of nanoseconds that fits 64 bits", text),
                 "write it like 500ns, 20us, 1.5ms or 2s");
}

}  // namespace

Result<uint64_t> float_bits(std::string_view literal, int width) {
  if (literal.ends_with('f')) literal.remove_suffix(1);
  return width == 32 ? read_float<float, uint32_t>(literal) : read_float<double, uint64_t>(literal);
}

Result<Term> number_literal(Graph& graph, std::string_view typed) {
  const std::string text = lower_case(typed);
  if (text.ends_with('s')) {
    return Term{.value = graph.constant(TRY(duration_in_ns(text))),
                .present = graph.constant(1),
                .notation = Notation::kDuration,
                .text = text};
  }
  const bool hex = text.starts_with("0x");
  const bool binary = text.starts_with("0b");
  if (!hex && !binary && text.find_first_of(".e") != std::string::npos) {
    TRY(float_bits(text, 64));
    return Term{.type = Term::Type::kFloatLiteral, .present = graph.constant(1), .text = text};
  }
  const auto number = binary ? parse_digits(text.substr(2), 2) : parse_number(text);
  if (!number) {
    return mistake(fmt::format("'{}' is not a number that fits 64 bits", typed),
                   "write it like 4096, 0x1000 or 0b101");
  }
  if (!hex && !binary && text.starts_with('0') && *number > 7) {
    return mistake(fmt::format("'{}' could be octal or decimal", typed), "leave out the leading 0");
  }
  return Term{.value = graph.constant(*number), .present = graph.constant(1), .text = text};
}

Term string_literal(std::string_view quoted) {
  Term term{.type = Term::Type::kString};
  for (size_t i = 1; i + 1 < quoted.size(); ++i) {
    // Other backslashes stay, for patterns and for the \x2d in the names of units.
    if (quoted[i] == '\\' && (quoted[i + 1] == '\\' || quoted[i + 1] == quoted.front())) ++i;
    term.text += quoted[i];
  }
  return term;
}

}  // namespace bpfsamp::query
