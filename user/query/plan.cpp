#include "query/plan.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include <fmt/core.h>

#include "base/text.h"
#include "query/arithmetic.h"
#include "query/code.h"
#include "query/literals.h"

namespace bpfsamp::query {
namespace {

// Exact, and spelled like a literal.
std::string duration_text(uint64_t ns) {
  const TimeUnit& unit = *std::ranges::find_if(
      kTimeUnits, [ns](const TimeUnit& each) { return ns >= each.ns || each.ns == 1; });
  std::string fraction = std::to_string(unit.ns + (ns % unit.ns)).substr(1);
  fraction.erase(fraction.find_last_not_of('0') + 1);
  return fmt::format("{}{}{}{}", ns / unit.ns, fraction.empty() ? "" : ".", fraction, unit.name);
}

}  // namespace

std::string text_of(std::span<const __u64> words) {
  const char* bytes = reinterpret_cast<const char*>(words.data());
  const std::string text(bytes, strnlen(bytes, words.size_bytes()));
  return text.size() + 1 == TEXT_WORDS * sizeof(__u64) ? text + "..." : text;
}

bool NameTest::matches(std::string_view value) const {
  const auto is_listed = [&](std::string_view text) {
    return std::ranges::any_of(patterns, [&](const Pattern& pattern) {
      return pattern.glob ? glob_matches(pattern.text, text) : pattern.text == text;
    });
  };
  if (is_listed(value)) return true;
  if (value.empty() && name != Name::kText)
    return std::ranges::count(patterns, Pattern{"[none]"}) > 0;
  if (name != Name::kDso) return false;
  // Also as ldd shows it: below /lib, which is a link to /usr/lib, and with less of its version.
  const size_t base = value.rfind('/') + 1;
  const size_t version = std::min(value.find(".so.", base), value.size());
  for (size_t end = value.size(); end > version || end == value.size();
       end = value.rfind('.', end - 1)) {
    const std::string_view path = value.substr(0, end);
    if (is_listed(path) || is_listed(path.substr(base)) ||
        (path.starts_with("/usr/") && is_listed(path.substr(4))))
      return true;
    if (version == value.size()) break;
  }
  return false;
}

bool Plan::has(Column::Kind kind) const {
  return std::ranges::count(columns, kind, &Column::kind) > 0;
}

bool Plan::tests_names() const {
  return !comm_tests.empty() || !cgroup_tests.empty() || !code_tests.empty() || !text_tests.empty();
}

const Column* Plan::access_column() const {
  const auto found = std::ranges::find_if(columns, Column::describes_access, &Column::kind);
  return found == columns.end() ? nullptr : &*found;
}

bool Plan::is_missing(size_t column, std::span<const __u64> key) const {
  return (key[0] >> column & 1) != 0;
}

std::string Plan::format(size_t column, std::span<const __u64> key) const {
  if (columns[column].name == Name::kHost) return host;
  const __u64& word = key[columns[column].word];
  switch (columns[column].notation) {
    case Notation::kHex:
      return fmt::format("{:#x}", word);
    case Notation::kSigned:
      return std::to_string(static_cast<int64_t>(word));
    case Notation::kFloat32:
      return fmt::format("{}", std::bit_cast<float>(static_cast<uint32_t>(word)));
    case Notation::kFloat64:
      return fmt::format("{}", std::bit_cast<double>(word));
    case Notation::kWord:
      return std::string(columns[column].vocabulary[word]);
    case Notation::kDuration:
      return duration_text(word);
    case Notation::kText:
      return text_of(key.subspan(columns[column].word, columns[column].words));
    default:
      return std::to_string(word);
  }
}

std::optional<int32_t> Plan::bucket(std::span<const __u64> key) const {
  if (!hist || key[key_words - 1] == 0) return std::nullopt;
  return static_cast<int32_t>(key[key_words - 1] - HistogramPlan::kBucketBias);
}

long double Plan::hist_number(uint64_t biased) const {
  if (!hist || hist->type == NumberType::kUnsigned) return biased;
  const auto rank = static_cast<int64_t>(biased ^ kSignBit);
  if (hist->type == NumberType::kSigned) return rank;
  const uint64_t bits = rank < 0 ? -static_cast<uint64_t>(rank) : rank;
  const double absolute = hist->single_precision ? std::bit_cast<float>(static_cast<uint32_t>(bits))
                                                 : std::bit_cast<double>(bits);
  return rank < 0 ? -absolute : absolute;
}

bool Plan::evaluate(query_frame& frame) const {
  for (const Code* filter : {&plain_filter, &name_filter, &vector_filter}) {
    if (!filter->instructions.empty() && interpret(*filter, frame) == 0) return false;
  }
  interpret(key, frame);
  return true;
}

}  // namespace bpfsamp::query
