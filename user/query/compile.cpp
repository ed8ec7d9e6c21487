#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
#include "query/arithmetic.h"
#include "query/code.h"
#include "query/filter_stages.h"
#include "query/plan.h"
#include "query/syntax.h"
#include "query/translator.h"

namespace bpfsamp::query {
namespace {

// What render/cache_lines.h needs.
constexpr char kSharingKeys[] = "data_type,data_field,data_offset,data_size,data_access,addr,sym";

class Compiler {
 public:
  Compiler(Arch arch, std::span<const EventField> event_fields)
      : fields_(graph_, plan_, arch, event_fields) {}

  Result<Plan> compile(const Request& request) {
    plan_.host = request.host;
    TRY(add_filter({"--filter", request.filter}));
    for (const std::string& list : request.by) TRY(add_columns({"--by", list}));
    if (request.explains_sharing && tests_hitm_ && plan_.has(Column::Kind::kDataField))
      TRY(add_columns({"--by", kSharingKeys}));
    TRY(add_histogram({"--hist", request.hist}));
    TRY(add_weight({"--weight", request.weight}));
    if (has_too_many_keys()) {
      return mistake(
          fmt::format(
              "--by has more than the limit of {} keys, where comm counts twice and --hist once",
              MAX_KEY_WORDS - 1),
          "group by fewer");
    }
    stores_.push_back({offsetof(query_frame, key), missing_columns_});
    plan_.key = TRY(emit_stores(graph_, stores_));

    std::vector<Store> sources;
    for (const Value source : fields_.text_sources())
      sources.push_back({offsetof(query_frame, text_sources) + (sources.size() * 8), source});
    plan_.text_sources = TRY(emit_stores(graph_, sources));

    size_t size = 0;
    for (const Code* code : {&plan_.plain_filter, &plan_.name_filter, &plan_.vector_filter,
                             &plan_.key, &plan_.text_sources, &plan_.weight}) {
      size += code->instructions.size();
    }
    if (size > kMaxInstructions) {
      return mistake(fmt::format("the query needs {} instructions, more than the limit of {}", size,
                                 kMaxInstructions),
                     "simplify its expressions");
    }
    return std::move(plan_);
  }

 private:
  [[nodiscard]] bool has_too_many_keys() const {
    return plan_.key_words - further_text_words_ > MAX_KEY_WORDS;
  }

  // A wait that goes on is a sample in every window, but must be measured once.
  Value has_ended() { return fields_.presence(INPUT_OPEN_WAIT) ^ 1; }

  static Result<std::optional<Expression>> parse_single(const Source& source, std::string fix) {
    std::vector<Expression> list = TRY(parse(source));
    if (list.empty()) return std::nullopt;
    if (list.size() == 1) return std::move(list.front());
    return source.mistake_at(list[1].postfix.front().position,
                             "expected one expression, not a list", std::move(fix));
  }

  // Fields and functions may be typed in any case, and are named in one.
  static std::string title_of(const Source& source, const Expression& expression) {
    std::string title = expression.title;
    const size_t start = source.text.rfind(
        title, std::ranges::min(expression.postfix, {}, &Token::position).position);
    for (const Token& token : expression.postfix) {
      if (token.kind == Token::Kind::kField || token.kind == Token::Kind::kCall)
        title.replace(token.position - start, token.text.size(), lower_case(token.text));
    }
    return title;
  }

  Status add_filter(const Source& source) {
    const auto expression = TRY(parse_single(source, "join conditions with && and ||"));
    if (!expression) return {};
    const Term term = TRY(translator_.translate(source, *expression, Translator::Use::kFilter));
    tests_hitm_ =
        std::ranges::any_of(expression->postfix,
                            [](const Token& token) {
                              return token.kind == Token::Kind::kString &&
                                     lower_case(token.text).find("hitm") != std::string::npos;
                            }) &&
        std::ranges::any_of(plan_.fields, [](const FieldUse& field) {
          return lower_case(field.name) == "mem.snoop";
        });
    const FilterStages stages = split_filter(nonzero(term.value) & term.present);
    plan_.plain_filter = TRY(emit_filter(stages.plain));
    plan_.name_filter = TRY(emit_filter(stages.names));
    plan_.vector_filter = TRY(emit_filter(stages.vectors));
    return {};
  }

  // A label costs the kernel nothing if the key already has what it follows from.
  [[nodiscard]] std::optional<int> word_in_key(const Term& term) const {
    if (term.test.name == Name::kHost) return 0;
    const auto cgroup = std::ranges::find(plan_.columns, Column::Kind::kCgroup, &Column::kind);
    if (term.column != Column::Kind::kCgroup || cgroup == plan_.columns.end()) return std::nullopt;
    return cgroup->word;
  }

  Status add_columns(const Source& source) {
    const std::vector<Expression> list = TRY(parse(source));
    for (const Expression& expression : list) {
      if (has_too_many_keys()) break;
      const Term term = TRY(translator_.translate(source, expression, Translator::Use::kKey));
      const bool is_stack = term.column == Column::Kind::kStack;
      const std::string title = is_stack ? "stack" : title_of(source, expression);
      if (std::ranges::count(plan_.columns, title, &Column::title) > 0) continue;
      missing_columns_ = missing_columns_ | (term.present ^ 1) << plan_.columns.size();
      const std::optional<int> known_word = word_in_key(term);
      plan_.columns.push_back({title, term.column, term.test.name,
                               known_word.value_or(plan_.key_words), term.notation, term.vocabulary,
                               1 + term.parts.size()});
      if (is_stack || known_word) continue;
      add_key_word(term.value * term.present);
      if (term.test.name == Name::kText) further_text_words_ += std::ssize(term.parts);
      for (const Value part : term.parts) add_key_word(part * term.present);
    }
    return {};
  }

  Status add_histogram(const Source& source) {
    const auto expression = TRY(parse_single(source, "a query has one histogram"));
    if (!expression) return {};
    Term term = TRY(translator_.translate(source, *expression, Translator::Use::kHistogram));
    HistogramPlan& hist = plan_.hist.emplace(title_of(source, *expression));
    if ((term.value.node().inputs & INPUT_BIT(INPUT_DURATION)) != 0)
      term.present = term.present & has_ended();
    hist.is_time = term.notation == Notation::kDuration;
    Value bucket;
    if (term.type == Term::Type::kFloat) {
      const Float number{term.value, term.width};
      hist.type = NumberType::kFloat;
      hist.single_precision = term.width == 32;
      bucket = number.bucket();
      term.present = term.present & (number.is_nan() ^ 1);
      term.value = number.rank() ^ kSignBit;
    } else if (term.notation == Notation::kSigned) {
      hist.type = NumberType::kSigned;
      bucket = negate_if(term.value >> 63, integer_bucket(magnitude(term.value)));
      term.value = term.value ^ kSignBit;
    } else {
      bucket = integer_bucket(term.value);
    }
    stores_.push_back({offsetof(query_frame, hist_value), term.value * term.present});
    add_key_word((bucket + HistogramPlan::kBucketBias) * term.present);
    return {};
  }

  // The kernel adds it up even for samples that only userspace can decide, so it cannot use names.
  Status add_weight(const Source& source) {
    const auto expression = TRY(parse_single(source, "a sample has one weight"));
    if (!expression) return {};
    const Term term = TRY(translator_.translate(source, *expression, Translator::Use::kWeight));
    const Value is_negative = (term.value >> 63) & uint64_t{term.notation == Notation::kSigned};
    const Store store{offsetof(query_frame, weight),
                      term.value * (term.present & (is_negative ^ 1) & has_ended())};
    plan_.weight = TRY(emit_stores(graph_, {&store, 1}));
    plan_.weight_title = title_of(source, *expression);
    plan_.weight_is_time = term.notation == Notation::kDuration;
    if ((plan_.weight.inputs & kNameInputs) == 0) return {};
    return source.mistake_at(0, "a weight cannot depend on a name", "test it in --filter");
  }

  void add_key_word(Value value) {
    stores_.push_back({offsetof(query_frame, key) + plan_.key_words++ * sizeof(__u64), value});
  }

  Graph graph_;
  Plan plan_;
  Fields fields_;
  Translator translator_{graph_, fields_};
  ptrdiff_t further_text_words_ = 0;
  std::vector<Store> stores_;
  bool tests_hitm_ = false;
  Value missing_columns_ = graph_.constant(0);
};

}  // namespace

Result<Plan> compile(const Request& request, Arch arch) {
  return Compiler(arch, request.event_fields).compile(request);
}

}  // namespace bpfsamp::query
