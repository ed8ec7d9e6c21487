#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "profile/profile.h"

namespace bpfsamp::exporting {

// The body of one push.v1.PushRequest.
struct PushRequest {
  std::string body;
  uint64_t samples = 0;
  uint64_t made_ns = 0;
};

// One series for each event and container, cut into parts that Pyroscope's default limits admit.
[[nodiscard]] std::vector<PushRequest> encode_push(
    const profile::Profile& profile, const std::map<std::string, std::string>& labels);

}  // namespace bpfsamp::exporting
