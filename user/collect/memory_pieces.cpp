#include "collect/memory_pieces.h"

#include <algorithm>

namespace bpfsamp::collect {

void MemoryPieces::add(const memory_piece& head, std::span<const std::byte> bytes) {
  constexpr size_t kMaxScriptPieces = size_t{4} * MAX_USER_FRAMES;  // Their records may be lost.
  Pieces& pieces = by_event_and_scratch_[{head.event, head.scratch}];
  if (pieces.of_script.size() > kMaxScriptPieces) pieces.of_script.clear();
  if (head.serial != 0 && std::exchange(pieces.serial, head.serial) != head.serial)
    pieces.of_stack.clear();
  (head.serial != 0 ? pieces.of_stack : pieces.of_script)
      .push_back({head.address, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}});
}

std::vector<runtimes::Piece> MemoryPieces::take(const RecordView& record) {
  if (by_event_and_scratch_.empty()) return {};
  auto found = by_event_and_scratch_.extract(std::pair(record.head.event, record.head.scratch));
  if (!found) return {};
  Pieces& pieces = found.mapped();
  if ((record.head.flags & RECORD_UNFINISHED) != 0 &&
      pieces.serial == reinterpret_cast<const walk_start*>(record.rest.data())->copy_serial)
    std::ranges::move(pieces.of_stack, std::back_inserter(pieces.of_script));
  return std::move(pieces.of_script);
}

}  // namespace bpfsamp::collect
