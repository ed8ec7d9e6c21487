#pragma once

#include <string>

#include "cli/sampling_options.h"
#include "output/destinations.h"
#include "sampler/sampler.h"

namespace bpfsamp::cli {

// The options that say what run and top keep for later questions, as typed.
struct DetailOptions {
  std::string slice;

  [[nodiscard]] Option describe() {
    return {"--slice", "TIME",
            "The shortest slice of the time axis, or none (default: 50ms or 100ms)", "Output",
            &slice};
  }
  [[nodiscard]] Result<sampler::Sampler::Details> parse(
      const SamplingOptions& sampling, const output::Destinations& destinations) const;
};

}  // namespace bpfsamp::cli
