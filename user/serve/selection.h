#pragma once

#include <chrono>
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

  [[nodiscard]] static Result<Selection> parse(const NamedValues& parameters);
  [[nodiscard]] profile::Profile apply(profile::Profile profile) const;
};

}  // namespace bpfsamp::serve
