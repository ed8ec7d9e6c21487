#pragma once

#include <optional>

#include "profile/builder.h"

namespace bpfsamp::profile {

// The sum of profiles that each have at most `max_keys` rows. Often there is only one, which then
// costs nothing.
class Sum {
 public:
  explicit Sum(size_t max_keys) : max_keys_(max_keys) {}

  void add(Profile profile) {
    if (!only_ && !builder_) {
      only_ = std::move(profile);
      return;
    }
    if (!builder_) builder_.emplace(max_keys_).merge(*std::exchange(only_, std::nullopt));
    builder_->merge(profile);
  }

  [[nodiscard]] Profile finish() && {
    return builder_ ? std::move(*builder_).finish() : std::move(only_).value_or(Profile{});
  }

 private:
  size_t max_keys_;
  std::optional<Profile> only_;
  std::optional<Builder> builder_;
};

}  // namespace bpfsamp::profile
