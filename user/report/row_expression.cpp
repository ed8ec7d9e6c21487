#include "report/row_expression.h"

#include <algorithm>
#include <span>

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include "base/text.h"
#include "query/literals.h"
#include "query/translator.h"
#include "report/columns.h"

namespace bpfsamp::report {
namespace {

using query::Notation;
using query::Term;
using query::Token;
using Kind = Token::Kind;
using Use = query::Translator::Use;

struct Translation {
  query::Graph graph;
  query::Plan plan;
  query::Fields fields{graph, plan, kHostArch, {}};

  Result<Term> of(const query::Source& source, std::vector<Token> postfix, Use use) {
    return query::Translator(graph, fields).translate(source, {"", std::move(postfix)}, use);
  }

  // In a sample that lacks every field.
  [[nodiscard]] uint64_t value_of(query::Value value) const {
    std::vector<uint64_t> values;
    for (const query::Node& node : graph.nodes()) {
      values.push_back(node.kind == query::Node::Kind::kConstant ? node.number
                       : node.kind == query::Node::Kind::kLoad
                           ? ~uint64_t{0}
                           : query::compute(static_cast<int>(node.number), values[node.left],
                                            values[node.right]));
    }
    return values[value.id];
  }
};

bool is_missing(std::string_view text) { return text == profile::kNone || text == profile::kOther; }

// A token, or a saved value that stands for several.
struct Part {
  std::vector<Token> tokens;
  std::optional<size_t> column;
  std::function<Result<std::vector<Token>>(const std::string& text)> literal;
};

class Evaluator {
 public:
  Evaluator(const query::Source& source, profile::Profile& profile, profile::EventProfile& event)
      : source_(source), profile_(profile), event_(event) {}

  Result<size_t> evaluate(const query::Expression& expression, bool is_condition) {
    TRY(find_saved_parts(expression.postfix));
    if (!is_condition && parts_.size() == 1 && parts_[0].column) return *parts_[0].column;
    TRY(find_name_tests());
    for (size_t i = 0; i < parts_.size(); ++i) {
      if (parts_[i].column && !parts_[i].literal) TRY(take_as_number(i));
    }
    const Use use = is_condition ? Use::kFilter : Use::kKey;
    absl::flat_hash_map<std::vector<profile::StringId>, std::string> known;
    std::vector<profile::StringId> values;
    Status status;
    add_column(profile_, event_, is_condition ? "[filter]" : expression.title,
               [&](const profile::Row& row) {
                 values.clear();
                 for (const Part& part : parts_) {
                   if (part.column) values.push_back(row.key[*part.column]);
                 }
                 const auto [place, is_new] = known.try_emplace(values);
                 if (!is_new || !status) return place->second;
                 const Result<std::string> text = compute(row, use);
                 if (!text) status = Unexpected(text.error());
                 return place->second = text.value_or("");
               });
    TRY(status);
    return event_.keys.size() - 1;
  }

 private:
  // A key such as "log2(arg2)" was saved without its operands, so the longest match comes first.
  Status find_saved_parts(const std::vector<Token>& postfix) {
    const auto same = [](const Token& a, const Token& b) {
      return a.kind == b.kind && a.operands == b.operands &&
             (a.kind == Kind::kString ? a.text == b.text
                                      : lower_case(a.text) == lower_case(b.text));
    };
    std::vector<std::vector<Token>> saved;
    for (const std::string& key : event_.keys) {
      const auto list = query::parse({"", key});
      saved.push_back(list && list->size() == 1 ? list->front().postfix : std::vector<Token>());
    }
    for (std::span rest(postfix); !rest.empty();) {
      Part part{{rest.front()}};
      for (size_t column = 0; column < saved.size(); ++column) {
        const size_t size = saved[column].size();
        if (size >= part.tokens.size() && size <= rest.size() &&
            std::ranges::equal(saved[column], rest.first(size), same))
          part = {{rest.begin(), rest.begin() + static_cast<ptrdiff_t>(size)}, column};
      }
      if (!part.column && rest.front().kind == Kind::kField)
        part.column = TRY(column_named(lower_case(rest.front().text), rest.front()));
      rest = rest.subspan(part.tokens.size());
      parts_.push_back(std::move(part));
    }
    return {};
  }

  Result<size_t> column_named(std::string_view name, const Token& token) {
    const Result<size_t> column = find_column(profile_, event_, name);
    if (column) return column;
    return source_.mistake_at(token.position, column.error().cause, column.error().fix);
  }

  Status find_name_tests() {
    const auto is_string = [](const Part& part) {
      return !part.column && part.tokens[0].kind == Kind::kString;
    };
    for (size_t i = 0; i + 2 < parts_.size(); ++i) {
      const Token sign = parts_[i + 2].tokens[0];
      const bool is_equality = sign.text == "==" || sign.text == "!=";
      if (parts_[i + 2].column || sign.kind != Kind::kBinary ||
          (!is_equality && !sign.text.ends_with('~')))
        continue;
      if (is_equality && is_string(parts_[i]) && parts_[i + 1].column)
        std::swap(parts_[i], parts_[i + 1]);
      if (!parts_[i].column || parts_[i].literal || !is_string(parts_[i + 1])) continue;
      TRY(take_as_name_test(parts_[i], parts_[i + 1].tokens[0], sign));
      parts_.erase(parts_.begin() + static_cast<ptrdiff_t>(i) + 1,
                   parts_.begin() + static_cast<ptrdiff_t>(i) + 3);
    }
    return {};
  }

  Status take_as_name_test(Part& part, const Token& quoted, const Token& sign) {
    const std::string key = event_.keys[*part.column];
    if (key == profile::kStackKey)
      return source_.mistake_at(sign.position, "stack can only be a key of its own",
                                "use --focus or --ignore");
    query::NameTest test{query::Name::kSym,
                         {{query::string_literal(quoted.text).text, sign.text.ends_with('~')}}};
    Translation sampler;
    const Result<Term> field = sampler.of(source_, part.tokens, Use::kKey);
    const bool is_word = field && field->type == Term::Type::kWord;
    if (is_word) test.patterns[0].text = lower_case(trim(test.patterns[0].text));
    // The sampler knows which words there are, and how each kind of name is compared.
    if (is_word || (field && field->type == Term::Type::kName)) {
      std::vector<Token> whole = part.tokens;
      whole.insert(whole.end(), {quoted, sign});
      const Result<Term> tested = sampler.of(source_, std::move(whole), Use::kFilter);
      if (!tested && is_word) return Unexpected(tested.error());
      for (const auto* tests :
           {&sampler.plan.comm_tests, &sampler.plan.cgroup_tests, &sampler.plan.code_tests}) {
        if (!tests->empty()) test = tests->front();
      }
    }
    if (event_.has_stack() && (key == "sym" || key == "dso"))
      part.column = TRY(column_named(fmt::format("[{}]", key), sign));
    part.literal = [=](const std::string& text) -> Result<std::vector<Token>> {
      if (is_word && is_missing(text)) return missing(sign);
      const bool matches = text == profile::kNone ? test.matches("")
                           : text.ends_with('\0')
                               ? std::ranges::any_of(split(text, '\0'),
                                                     [&](auto name) { return test.matches(name); })
                               : test.matches(is_word ? lower_case(text) : text);
      return std::vector<Token>{
          {Kind::kNumber, matches != sign.text.starts_with('!') ? "1" : "0", sign.position}};
    };
    return {};
  }

  static std::vector<Token> missing(const Token& place) {
    return {{Kind::kField, "pid", place.position}};
  }

  // With the notation and the width that the sampler would give it.
  Status take_as_number(size_t index) {
    Part& part = parts_[index];
    const Token place = part.tokens[0];
    const std::string key = event_.keys[*part.column];
    Translation sampler;
    const Term field = sampler.of(source_, part.tokens, Use::kKey).value_or(Term{});
    const bool is_signed = field.notation == Notation::kSigned ||
                           std::ranges::any_of(event_.rows, [&](const profile::Row& row) {
                             return profile_.strings[row.key[*part.column]].starts_with('-');
                           });
    const bool is_extended = index + 1 < parts_.size() && !parts_[index + 1].column &&
                             lower_case(parts_[index + 1].tokens[0].text) == "signed";
    const int spare_bits = is_extended ? 64 - field.width : 0;
    part.literal = [=, this](const std::string& text) -> Result<std::vector<Token>> {
      if (is_missing(text)) return missing(place);
      // A duration is saved as its literal.
      if (field.notation == Notation::kDuration)
        return std::vector<Token>{{Kind::kNumber, text, place.position}};
      const bool is_negative = text.starts_with('-');
      const std::optional<uint64_t> size =
          parse_number(std::string_view(text).substr(is_negative ? 1 : 0));
      if (!size) {
        return source_.mistake_at(
            place.position,
            fmt::format("{} is not a whole number: it was saved as \"{}\"", key, printable(text)),
            "compare it with a quoted name, using ==, != or ~");
      }
      const uint64_t bits =
          static_cast<int64_t>((is_negative ? 0 - *size : *size) << spare_bits) >> spare_bits;
      std::vector<Token> tokens{{Kind::kNumber, std::to_string(bits), place.position}};
      if (is_signed || text.starts_with("0x"))
        tokens.push_back({Kind::kCall, is_signed ? "signed" : "hex", place.position, 1});
      return tokens;
    };
    return {};
  }

  [[nodiscard]] Result<std::string> compute(const profile::Row& row, Use use) const {
    std::vector<Token> postfix;
    for (const Part& part : parts_) {
      const std::vector<Token> tokens =
          part.column ? TRY(part.literal(profile_.strings[row.key[*part.column]])) : part.tokens;
      postfix.insert(postfix.end(), tokens.begin(), tokens.end());
    }
    Translation translation;
    const Term term = TRY(translation.of(source_, std::move(postfix), use));
    if (translation.value_of(term.present) == 0) return std::string(profile::kNone);
    const __u64 value = translation.value_of(term.value);
    if (use == Use::kFilter) return value != 0 ? "1" : "0";
    translation.plan.columns = {{.notation = term.notation}};
    return translation.plan.format(0, {&value, 1});
  }

  const query::Source& source_;
  profile::Profile& profile_;
  profile::EventProfile& event_;
  std::vector<Part> parts_;
};

}  // namespace

Result<size_t> evaluate(const query::Source& source, const query::Expression& expression,
                        bool is_condition, profile::Profile& profile,
                        profile::EventProfile& event) {
  return Evaluator(source, profile, event).evaluate(expression, is_condition);
}

bool holds(std::string_view value) { return value == "1"; }

}  // namespace bpfsamp::report
