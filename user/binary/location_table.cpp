#include "binary/location_table.h"

#include <algorithm>

namespace bpfsamp::binary {

uint32_t LocationTable::intern(const std::string& text) {
  constexpr size_t kBytesPerString = 80;
  if (const auto known = string_numbers_.find(text); known != string_numbers_.end())
    return known->second;
  bytes_ += kBytesPerString + text.size();
  const std::string_view kept = strings_.emplace_back(text);
  return string_numbers_[kept] = strings_.size() - 1;
}

uint32_t LocationTable::intern(std::span<const SourceFrame> frames) {
  const std::lock_guard lock(mutex_);
  uint32_t outer = 0;
  for (const SourceFrame& frame : frames) {
    const Entry entry{intern(frame.function), intern(frame.source), frame.line, frame.start_line,
                      outer};
    const auto [known, is_new] = entry_numbers_.try_emplace(entry, entries_.size());
    if (is_new) {
      entries_.push_back(entry);
      bytes_ += 3 * sizeof entry;
    }
    outer = known->second + 1;
  }
  return outer - 1;
}

std::vector<SourceFrame> LocationTable::frames(uint64_t number) const {
  const std::lock_guard lock(mutex_);
  std::vector<SourceFrame> frames;
  while (number < entries_.size()) {
    const auto [function, source, line, start_line, outer] = entries_[number];
    frames.push_back({strings_[function], strings_[source], line, start_line});
    number = outer - uint64_t{1};
  }
  std::ranges::reverse(frames);
  return frames;
}

size_t LocationTable::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

}  // namespace bpfsamp::binary
