#pragma once

#include <string>

#include "measure.h"
#include "support/cgroup.h"

namespace bpfsamp::benchmark {

// `bpfsamp serve` over a cgroup of its own making.
class Server {
 public:
  explicit Server(const Arguments& options);

  [[nodiscard]] Arguments sampled(const Arguments& command) const { return work_.inside(command); }
  // The call that prints the answer.
  [[nodiscard]] Arguments request(const std::string& path) const;
  // With its helpers.
  [[nodiscard]] double cpu_seconds() const { return test::cgroup_cpu_seconds(own_.path()); }

 private:
  test::TestCgroup own_;
  test::TestCgroup work_;
  test::Child server_;
  std::string url_;
};

}  // namespace bpfsamp::benchmark
