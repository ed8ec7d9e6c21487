#pragma once

#include <cstdint>
#include <memory>

#include "base/result.h"

namespace bpfsamp::collect {
class Resolver;
}

namespace bpfsamp::sampler {

// One view of the host, and of its code in the kernel, for any number of queries.
class Shared {
 public:
  struct Cost {
    uint64_t kernel_bytes = 0;
    uint64_t helper_cpu_ns = 0;  // Of the processes that read files.
    uint64_t helper_bytes = 0;
  };

  // Forks, so call it before there are secrets in memory.
  [[nodiscard]] static Result<Shared> start();
  [[nodiscard]] Cost cost() const;
  [[nodiscard]] const std::shared_ptr<collect::Resolver>& resolver() const { return resolver_; }

 private:
  std::shared_ptr<collect::Resolver> resolver_;
};

}  // namespace bpfsamp::sampler
