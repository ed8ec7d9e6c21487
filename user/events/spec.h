#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

// The syntax of -e. Nothing here knows which names exist.
namespace bpfsamp::events {

inline constexpr size_t kMaxSpecBytes = 65536;

struct PmuTerm {
  std::string name;  // Lower case.
  std::optional<std::string> value;
};
using Terms = std::vector<PmuTerm>;

// HEAD, or HEAD/TERMS/MODIFIERS. What the colons in a head mean depends on the name before them.
struct Spec {
  std::string text;
  std::string head;
  bool has_slashes = false;
  Terms terms;
  std::string modifiers;
  std::string group_modifiers;
  int group = -1;  // Counts from 0 within one argument.
};

[[nodiscard]] Result<std::vector<Spec>> parse_specs(std::string_view argument);
// "event=0x3c,edge", as in a spec, a sysfs alias or a table.
[[nodiscard]] Result<Terms> parse_terms(std::string_view text);

// The lower-case word before the first colon, and what follows that colon.
struct Prefixed {
  std::string prefix;
  std::string_view rest;
};
[[nodiscard]] Prefixed split_prefix(std::string_view head);

}  // namespace bpfsamp::events
