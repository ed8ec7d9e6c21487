#include "sampler/stack_pages.h"

namespace bpfsamp::sampler {

void StackPages::add(const stack_page& page) {
  std::vector<stack_page>& pages = by_event_and_lane_[{page.event, page.lane}];
  if (pages.empty()) {
    taken_.clear();
    pages.swap(taken_);  // One buffer usually serves all lanes.
  } else if (pages.back().serial != page.serial) {
    pages.clear();
  }
  pages.push_back(page);
}

std::span<const unwind::StackPiece> StackPages::take(const record& head, uint32_t serial) {
  pieces_.clear();
  const auto found = by_event_and_lane_.find(std::pair(head.event, head.lane));
  if (found == by_event_and_lane_.end()) return pieces_;
  taken_ = std::move(found->second);
  by_event_and_lane_.erase(found);
  for (const stack_page& page : taken_) {
    if (page.serial == serial)
      pieces_.push_back({page.address, std::as_bytes(std::span(page.bytes))});
  }
  return pieces_;
}

}  // namespace bpfsamp::sampler
