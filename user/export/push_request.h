#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "profile/profile.h"

namespace bpfsamp::exporting {

struct PushSeries {
  std::string body;  // A push.v1.PushRequest of its own. Several of them in a row are one, too.
  std::string id;    // By which the store says that it failed.
  uint64_t samples = 0;

  bool operator==(const PushSeries&) const = default;
};

struct PushRequest {
  std::vector<PushSeries> series;  // At least one.
  uint64_t made_unix_ns = 0;

  [[nodiscard]] std::string body() const;
  [[nodiscard]] size_t bytes() const;
  [[nodiscard]] uint64_t samples() const;

  bool operator==(const PushRequest&) const = default;
};

// One series for each event and container, cut into parts that Pyroscope's default limits admit.
[[nodiscard]] std::vector<PushRequest> encode_push(
    const profile::Profile& profile, const std::map<std::string, std::string>& labels);

}  // namespace bpfsamp::exporting
