#pragma once

#include <cstdint>

#include "profile/builder.h"

namespace bpfsamp::store {

// Adds up any number of profiles of one form in bounded memory, by shortening light stacks.
class BoundedSum {
 public:
  // The sum has about `rows` rows in each event, and slices of at least `slice_ns`.
  BoundedSum(size_t rows, uint64_t slice_ns);

  void add(const profile::Profile& profile);
  [[nodiscard]] profile::Profile snapshot() const { return builder_.snapshot(); }
  // With fewer rows still, if `rows` is lower.
  [[nodiscard]] profile::Profile finish(size_t rows = SIZE_MAX) &&;

 private:
  size_t rows_;
  size_t added_rows_ = 0;
  profile::Builder builder_;
};

}  // namespace bpfsamp::store
