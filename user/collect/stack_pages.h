#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "bpfsamp/records.h"
#include "unwind/unwinder.h"

namespace bpfsamp::collect {

// Keeps the far pages of a stack until the record of their sample follows them.
class StackPages {
 public:
  void add(const stack_page& page);
  // Valid until the next call of either method.
  [[nodiscard]] std::span<const unwind::StackPiece> take(const record& head, uint32_t serial);

 private:
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, std::vector<stack_page>> by_event_and_scratch_;
  std::vector<stack_page> taken_;
  std::vector<unwind::StackPiece> pieces_;
};

}  // namespace bpfsamp::collect
