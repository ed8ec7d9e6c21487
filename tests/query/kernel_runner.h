#pragma once

#include "base/fd.h"
#include "query/plan.h"

namespace bpfsamp::query {

// A plan's code inside the smallest program that the kernel can verify and run.
class KernelRunner {
 public:
  [[nodiscard]] static bool is_permitted();
  explicit KernelRunner(const Plan& plan);  // Throws the verifier's log.

  // Like Plan::evaluate.
  [[nodiscard]] bool evaluate(query_frame& frame) const;

 private:
  Fd map_;
  Fd program_;
};

}  // namespace bpfsamp::query
