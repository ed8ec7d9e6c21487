#pragma once

#include <span>
#include <vector>

#include "bpfsamp/caches.h"
#include "host/address_space.h"

namespace bpfsamp::kernel {

// Publishes the code mappings of sampled processes to the kernel.
class SpaceTable {
 public:
  explicit SpaceTable(std::span<space> kernel) : kernel_(kernel) {}

  // `stamp` is from a sample taken in this space, and `sampled` has that sample's code addresses.
  // Of a process with more mappings than fit, those that samples have touched are published.
  void publish(pid_t pid, uint64_t stamp, const host::AddressSpace& addresses,
               std::span<const uint64_t> sampled);
  void retract(pid_t pid);

 private:
  [[nodiscard]] space* find(pid_t pid) const;
  [[nodiscard]] space& place_for(pid_t pid);

  std::span<space> kernel_;
  uint32_t evictions_ = 0;
};

}  // namespace bpfsamp::kernel
