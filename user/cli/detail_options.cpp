#include "cli/detail_options.h"

#include <fmt/core.h>

#include "base/text.h"
#include "base/time.h"
#include "collect/slice_clock.h"
#include "profile/time_axis.h"

namespace bpfsamp::cli {

Result<sampler::Sampler::Details> DetailOptions::parse(
    const SamplingOptions& sampling, const output::Destinations& destinations) const {
  const bool is_kept = destinations.keeps_details();
  // Whoever names the keys gets those and no more in the kernel.
  sampler::Sampler::Details details{
      .slice_ns = collect::SliceClock::kAutomatic,
      .threads = is_kept && sampling.by.empty() && sampling.metrics.empty(),
      .instructions = is_kept};
  if (slice.empty()) return details;
  details.slice_ns = lower_case(trim(slice)) == "none" ? 0 : TRY(parse_duration(slice)).count();
  if (details.slice_ns != 0 && details.slice_ns != profile::slice_length_from(details.slice_ns)) {
    return mistake(
        fmt::format("slices cannot be {} long", slice),
        "choose 10ms, 50ms, 100ms, 500ms, 1s, 5s, 10s, 30s, 1m, 5m, 10m, 30m, 1h or none");
  }
  return details;
}

}  // namespace bpfsamp::cli
