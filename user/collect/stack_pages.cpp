#include "collect/stack_pages.h"

namespace bpfsamp::collect {

void StackPages::add(const stack_page& page) {
  std::vector<stack_page>& pages = by_event_and_scratch_[{page.event, page.scratch}];
  if (pages.empty()) {
    taken_.clear();
    pages.swap(taken_);  // One buffer usually serves all scratches.
  } else if (pages.back().serial != page.serial) {
    pages.clear();
  }
  pages.push_back(page);
}

std::span<const unwind::StackPiece> StackPages::take(const record& head, uint32_t serial) {
  pieces_.clear();
  const auto found = by_event_and_scratch_.find(std::pair(head.event, head.scratch));
  if (found == by_event_and_scratch_.end()) return pieces_;
  taken_ = std::move(found->second);
  by_event_and_scratch_.erase(found);
  for (const stack_page& page : taken_) {
    if (page.serial == serial)
      pieces_.push_back({page.address, std::as_bytes(std::span(page.bytes))});
  }
  return pieces_;
}

}  // namespace bpfsamp::collect
