#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "profile/builder.h"

namespace bpfsamp::store {

// How many rows an event keeps. CPU and memory go by the row, so a quiet host gets fewer.
struct RowBudget {
  size_t least = SIZE_MAX;
  size_t most = least;
  uint64_t samples_per_row = 1;

  [[nodiscard]] size_t rows_for(uint64_t samples) const {
    return std::clamp<uint64_t>(samples / samples_per_row, least, most);
  }
};

// Adds up any number of profiles of one form in bounded memory, by resampling light stacks.
class BoundedSum {
 public:
  // The sum has slices of at least `slice_ns`.
  BoundedSum(RowBudget budget, uint64_t slice_ns);

  void add(const profile::Profile& profile);
  [[nodiscard]] profile::Profile snapshot() const { return only_ ? *only_ : builder_.snapshot(); }
  [[nodiscard]] profile::Profile finish() &&;

 private:
  RowBudget budget_;
  uint64_t slice_ns_;
  uint64_t samples_ = 0;
  size_t added_rows_ = 0;
  std::optional<profile::Profile> only_;  // Often no other comes, and then nothing is merged.
  profile::Builder builder_;
  bool is_empty_ = true;
};

}  // namespace bpfsamp::store
