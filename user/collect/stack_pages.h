#pragma once

#include <vector>

#include <absl/container/flat_hash_map.h>

#include "collect/decoder.h"
#include "helper/protocol.h"

namespace bpfsamp::collect {

// Keeps the far pages of a stack until the record of their sample follows them.
class StackPages {
 public:
  void add(const stack_page& page);
  [[nodiscard]] std::vector<helper::StackBytes> take(const RecordView& record);

 private:
  struct Pages {
    uint32_t serial = 0;
    std::vector<helper::StackBytes> stretches;
  };
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, Pages> by_event_and_scratch_;
};

}  // namespace bpfsamp::collect
