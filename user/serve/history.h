#pragma once

#include <cstdint>
#include <deque>
#include <string>

#include "base/result.h"
#include "profile/builder.h"

namespace bpfsamp::serve {

// The last minutes, in a fixed amount of memory.
class History {
 public:
  explicit History(size_t rows_per_minute)
      : rows_per_minute_(rows_per_minute), current_(rows_per_minute) {}

  void add(const profile::Profile& window);
  // At least the last `duration_ns`, to the minute; with 0, all that is kept.
  [[nodiscard]] Result<profile::Profile> recent(uint64_t duration_ns) const;

 private:
  size_t rows_per_minute_;
  std::deque<std::string> minutes_;  // The newest first; as pprof, which is a tenth of the size.
  profile::Builder current_;
  uint64_t current_ns_ = 0;
};

}  // namespace bpfsamp::serve
