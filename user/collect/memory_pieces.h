#pragma once

#include <vector>

#include <absl/container/flat_hash_map.h>

#include "collect/decoder.h"
#include "runtimes/memory.h"

namespace bpfsamp::collect {

// Keeps the pieces of memory that come ahead of a record, until it follows them.
class MemoryPieces {
 public:
  void add(const memory_piece& head, std::span<const std::byte> bytes);
  [[nodiscard]] std::vector<runtimes::Piece> take(const RecordView& record);

 private:
  struct Pieces {
    uint32_t serial = 0;
    std::vector<runtimes::Piece> of_stack;
    std::vector<runtimes::Piece> of_script;
  };
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, Pieces> by_event_and_scratch_;
};

}  // namespace bpfsamp::collect
