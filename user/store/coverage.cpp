#include "store/coverage.h"

#include <algorithm>

namespace bpfsamp::store {

Coverage Coverage::of(const profile::Profile& profile) {
  return {profile.start_unix_ns, profile.start_unix_ns + profile.duration_ns,
          std::min(profile.gaps_ns, profile.duration_ns)};
}

Coverage Coverage::join(std::vector<Coverage> parts) {
  // Each window reads the clock for itself, so neighbours do not meet exactly.
  constexpr uint64_t kShortestGapNs = 10'000'000;
  std::ranges::sort(parts, {},
                    [](const Coverage& part) { return std::pair(part.from_ns, part.gaps_ns); });
  Coverage sum{parts[0].from_ns, parts[0].from_ns};
  for (const Coverage& part : parts) {
    if (part.from_ns > sum.to_ns + kShortestGapNs) sum.gaps_ns += part.from_ns - sum.to_ns;
    sum.gaps_ns += part.within(sum.to_ns, UINT64_MAX).gaps_ns;
    sum.to_ns = std::max(sum.to_ns, part.to_ns);
  }
  return sum;
}

Coverage Coverage::within(uint64_t start_ns, uint64_t end_ns) const {
  Coverage part{std::clamp(from_ns, start_ns, end_ns), std::clamp(to_ns, start_ns, end_ns)};
  if (part.to_ns > part.from_ns)
    part.gaps_ns =
        static_cast<unsigned __int128>(gaps_ns) * (part.to_ns - part.from_ns) / (to_ns - from_ns);
  return part;
}

void Coverage::describe(profile::Profile& profile) const {
  profile.start_unix_ns = from_ns;
  profile.duration_ns = to_ns - from_ns;
  profile.gaps_ns = gaps_ns;
}

}  // namespace bpfsamp::store
