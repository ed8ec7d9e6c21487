#include "host/address_space.h"

#include <algorithm>

namespace bpfsamp::host {

const CodeMapping* AddressSpace::find(uint64_t address) const {
  const auto found = std::partition_point(mappings.begin(), mappings.end(),
                                          [&](const CodeMapping& m) { return m.end <= address; });
  return found != mappings.end() && found->start <= address ? &*found : nullptr;
}

}  // namespace bpfsamp::host
