#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "binary/source_frame.h"

namespace bpfsamp::binary {

// Numbers the places in scripts that samples have met, whichever process they were in. A place is
// a function and what was inlined into it, each with its line. Thread-safe.
class LocationTable {
 public:
  [[nodiscard]] uint32_t intern(std::span<const SourceFrame> frames);
  [[nodiscard]] std::vector<SourceFrame> frames(uint64_t number) const;
  // An estimate.
  [[nodiscard]] size_t bytes() const;

 private:
  // The last frame of a place, and the number of the place before it plus 1, or 0.
  using Entry = std::array<uint32_t, 5>;

  [[nodiscard]] uint32_t intern(const std::string& text);

  mutable std::mutex mutex_;
  std::deque<std::string> strings_;
  absl::flat_hash_map<std::string_view, uint32_t> string_numbers_;
  std::vector<Entry> entries_;
  absl::flat_hash_map<Entry, uint32_t> entry_numbers_;
  size_t bytes_ = 0;
};

}  // namespace bpfsamp::binary
