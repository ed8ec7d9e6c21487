#include "events/modifiers.h"

#include <algorithm>

#include <fmt/core.h>

namespace bpfsamp::events {
namespace {

// U and K are not perf's, but can mean nothing else.
constexpr std::string_view kModifierLetters = "ukhUKpPGHIDe: ";
constexpr int kMostPrecise = 3;

}  // namespace

bool are_modifiers(std::string_view letters) {
  return letters.find_first_not_of(kModifierLetters) == std::string_view::npos;
}

Status apply_modifiers(std::string_view letters, Counter& counter) {
  if (!are_modifiers(letters)) {
    return mistake(fmt::format("unknown modifier '{}' in '{}'",
                               letters[letters.find_first_not_of(kModifierLetters)], letters),
                   "use u (user), k (kernel), h (hypervisor), G (guest), H (host), I (not idle), "
                   "p, pp, ppp or P (precise), D (pinned) or e (exclusive)");
  }
  const auto has = [&](const char* any) {
    return letters.find_first_of(any) != std::string_view::npos;
  };
  perf_event_attr& attr = counter.attr;
  if (has("uUkKh")) {
    attr.exclude_user = !has("uU");
    attr.exclude_kernel = !has("kK");
    attr.exclude_hv = !has("h");
  }
  if (has("GH")) {
    counter.chooses_guests = true;
    attr.exclude_guest = !has("G");
    attr.exclude_host = !has("H");
  }
  attr.exclude_idle |= has("I");
  attr.pinned |= has("D");
  attr.exclusive |= has("e");

  const auto precision = std::ranges::count(letters, 'p');
  if (precision > kMostPrecise) return mistake("the highest precision is ppp");
  if (precision > 0 || has("P")) {
    counter.highest_precision = has("P");
    attr.precise_ip = has("P") ? kMostPrecise : precision;
  }
  return {};
}

}  // namespace bpfsamp::events
