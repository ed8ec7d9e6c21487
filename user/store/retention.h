#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "store/bounded_sum.h"
#include "store/listing.h"

// What to merge and what to delete, decided from the names alone.
namespace bpfsamp::store {

struct Limits {
  std::chrono::nanoseconds age = std::chrono::days(7);
  uint64_t bytes = uint64_t{1} << 30;

  bool operator==(const Limits&) const = default;
};

// In Unix time.
struct Now {
  uint64_t ns = 0;
  // Ages count from here. It is earlier while a jump of the clock is not yet believed.
  uint64_t trusted_ns = ns;
};

// The files that start within one period become one.
struct Level {
  std::chrono::nanoseconds period;
  std::chrono::nanoseconds delay;  // After the period's end.
  std::chrono::nanoseconds slice;
  RowBudget rows;
  bool is_summary;  // Then the files stay.
};

struct Merge {
  Level level;
  std::vector<StoredFile> inputs;

  // Without content.
  [[nodiscard]] StoredFile result() const;
};

// The finest first. Making it and asking again comes to an end.
[[nodiscard]] std::optional<Merge> next_merge(const Listing& listing, Now now);
// The files that are too old, and then the oldest until the others fit. The newest never goes for
// its size.
[[nodiscard]] std::vector<StoredFile> beyond_limits(const Listing& listing, Limits limits, Now now);
// In whole blocks of 4 KiB.
[[nodiscard]] uint64_t bytes_on_disk(const Listing& listing);

}  // namespace bpfsamp::store
