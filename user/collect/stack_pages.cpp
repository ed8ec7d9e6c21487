#include "collect/stack_pages.h"

namespace bpfsamp::collect {

void StackPages::add(const stack_page& page) {
  Pages& pages = by_event_and_scratch_[{page.event, page.scratch}];
  if (std::exchange(pages.serial, page.serial) != page.serial) pages.stretches.clear();
  pages.stretches.push_back({page.address, {std::begin(page.bytes), std::end(page.bytes)}});
}

std::vector<helper::StackBytes> StackPages::take(const RecordView& record) {
  if ((record.head.flags & RECORD_UNFINISHED) == 0) return {};
  auto pages = by_event_and_scratch_.extract(std::pair(record.head.event, record.head.scratch));
  const auto* start = reinterpret_cast<const walk_start*>(record.rest.data());
  if (!pages || pages.mapped().serial != static_cast<uint32_t>(start->copy_serial)) return {};
  return std::move(pages.mapped().stretches);
}

}  // namespace bpfsamp::collect
