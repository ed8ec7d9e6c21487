#pragma once

#include "base/cpus.h"
#include "base/fd.h"

namespace bpfsamp::kernel {

// Hears of CPUs that come online. Polling would miss one that leaves and returns in between.
class Hotplug {
 public:
  [[nodiscard]] static Result<Hotplug> listen();

  [[nodiscard]] int poll_fd() const { return socket_.get(); }
  // Since the last call.
  [[nodiscard]] CpuList arrivals() const;

 private:
  Fd socket_;
};

}  // namespace bpfsamp::kernel
