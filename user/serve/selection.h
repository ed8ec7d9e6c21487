#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "base/result.h"
#include "profile/profile.h"
#include "serve/http_message.h"

namespace bpfsamp::serve {

// What a request's parameters ask for. They can only leave out some of what was sampled.
struct Selection {
  std::string query;
  std::string event;
  NamedValues patterns;  // A key, and globs of which its value must match one.
  std::chrono::nanoseconds duration{0};
  std::string from;  // Each is empty, or an end of a range as --time takes it.
  std::string to;

  [[nodiscard]] static Result<Selection> parse(const NamedValues& parameters);
  // The other side of a comparison: the same, but for the parameters that begin with "base_".
  [[nodiscard]] static Result<std::optional<Selection>> parse_base(const NamedValues& parameters);

  [[nodiscard]] bool has_span() const { return !from.empty() || !to.empty(); }
  // "FROM..TO" within the history, where `duration` counts back from its end.
  [[nodiscard]] std::string span() const;
  // The scope then says what was chosen.
  [[nodiscard]] profile::Profile apply(profile::Profile profile) const;
};

}  // namespace bpfsamp::serve
