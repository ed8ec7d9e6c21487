#include "events/spec.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include "base/text.h"

namespace bpfsamp::events {
namespace {

// The first of `stops` that is outside quotes and brackets, or the size of the text.
size_t find_outside_brackets(std::string_view text, size_t from, std::string_view stops) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = from; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\'') quoted = !quoted;
    if (quoted) continue;
    if (c == '(' || c == '<') ++depth;
    if (depth > 0 && (c == ')' || c == '>')) --depth;
    if (depth == 0 && stops.find(c) != std::string_view::npos) return i;
  }
  return text.size();
}

class SpecParser {
 public:
  explicit SpecParser(std::string_view text) : text_(text) {}

  Result<std::vector<Spec>> parse() {
    int groups = 0;
    do {
      TRY(accept('{') ? parse_group(groups++) : parse_event());
    } while (accept(','));
    if (position_ < text_.size()) return expected("a comma");
    return std::move(specs_);
  }

 private:
  bool accept(char c) {
    while (position_ < text_.size() && absl::ascii_isspace(text_[position_])) ++position_;
    if (position_ == text_.size() || text_[position_] != c) return false;
    ++position_;
    return true;
  }

  std::string_view take_until(std::string_view stops) {
    const size_t start = std::exchange(position_, find_outside_brackets(text_, position_, stops));
    return trim(text_.substr(start, position_ - start));
  }

  [[nodiscard]] Unexpected expected(std::string_view what) const {
    return mistake(
        fmt::format("event '{}': expected {} at position {}", text_, what, position_ + 1),
        "events look like cycles:u, cpu/event=0x3c,edge/k or {cycles,instructions}");
  }

  Status parse_group(int number) {
    const size_t first = specs_.size();
    do {
      TRY(parse_event());
    } while (accept(','));
    if (!accept('}')) return expected("'}'");
    const std::string_view modifiers = accept(':') ? take_until(",{}") : "";
    for (size_t i = first; i < specs_.size(); ++i) {
      specs_[i].group = number;
      specs_[i].group_modifiers = modifiers;
    }
    return {};
  }

  // As in net/http.Get. Terms have no dot before their first value.
  [[nodiscard]] bool is_at_go_package() const {
    const std::string_view rest = text_.substr(position_);
    return rest.starts_with('/') && rest.find('.') < rest.find_first_of("=,{}");
  }

  Status parse_event() {
    const size_t start = position_;
    const std::string prefix = split_prefix(take_until(",{}/")).prefix;
    const size_t colon = text_.substr(0, position_).find(':', start);
    const bool has_colon = colon != std::string_view::npos;
    if (has_colon && (prefix == "uprobe" || prefix == "usdt")) {
      // The slashes before the symbol belong to the path.
      position_ = std::min(text_.find(':', colon + 1), text_.size());
      take_until(",{}/");
      while (is_at_go_package()) {
        ++position_;
        take_until(",{}/");
      }
    } else if (has_colon && prefix == "mem" && position_ + 1 < text_.size() &&
               text_[position_] == '/' && absl::ascii_isdigit(text_[position_ + 1])) {
      ++position_;  // This slash leads to a breakpoint's length.
      take_until(",{}/");
    }
    Spec spec;
    spec.head = trim(text_.substr(start, position_ - start));
    if (spec.head.empty()) return expected("an event name");
    spec.has_slashes = accept('/');
    if (spec.has_slashes) {
      spec.terms = TRY(parse_terms(take_until("/")));
      if (!accept('/')) return expected("a closing '/'");
      spec.modifiers = take_until(",{}");
    }
    spec.text = trim(text_.substr(start, position_ - start));
    specs_.push_back(std::move(spec));
    return {};
  }

  std::string_view text_;
  size_t position_ = 0;
  std::vector<Spec> specs_;
};

}  // namespace

Result<std::vector<Spec>> parse_specs(std::string_view argument) {
  if (argument.size() > kMaxSpecBytes) {
    return mistake(fmt::format("an event list may have at most {} bytes", kMaxSpecBytes));
  }
  return SpecParser(argument).parse();
}

Result<Terms> parse_terms(std::string_view text) {
  Terms terms;
  for (size_t start = 0; start < text.size();) {
    const size_t end = find_outside_brackets(text, start, ",");
    const std::string_view part = trim(text.substr(start, end - start));
    start = end + 1;
    if (part.empty()) continue;
    const size_t equals = part.find('=');
    PmuTerm term{lower_case(trim(part.substr(0, equals)))};
    if (equals != std::string_view::npos) {
      std::string_view value = trim(part.substr(equals + 1));
      if (value.size() > 1 && value.front() == '\'' && value.back() == '\'') {
        value = value.substr(1, value.size() - 2);
      }
      term.value = value;
    }
    if (term.name.empty() || term.value == "") {
      return mistake(fmt::format("the term '{}' is incomplete", part), "write NAME or NAME=VALUE");
    }
    terms.push_back(std::move(term));
  }
  return terms;
}

Prefixed split_prefix(std::string_view head) {
  const size_t colon = std::min(head.find(':'), head.size());
  return {lower_case(trim(head.substr(0, colon))),
          trim(head.substr(std::min(colon + 1, head.size())))};
}

}  // namespace bpfsamp::events
