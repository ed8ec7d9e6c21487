#pragma once

#include <cstdint>
#include <vector>

namespace bpfsamp::profile {

// A distribution in buckets at most an eighth of their lower bound wide. Buckets never straddle a
// power of two. long double holds every 64-bit integer and every double exactly.
struct Histogram {
  struct Bucket {
    int32_t id = 0;  // Ascends with the values.
    uint64_t count = 0;
    long double min = 0;  // The extremes that were seen in it.
    long double max = 0;

    bool operator==(const Bucket&) const = default;
  };

  std::vector<Bucket> buckets;  // By id.
  long double sum = 0;

  void add(const Bucket& bucket, long double bucket_sum);
  void merge(const Histogram& other);
  [[nodiscard]] uint64_t count() const;
  // These three are 0 for an empty histogram.
  [[nodiscard]] long double min() const;
  [[nodiscard]] long double max() const;
  // By nearest rank, within a sixteenth of the true value.
  [[nodiscard]] long double percentile(double percent) const;

  bool operator==(const Histogram&) const = default;
};

}  // namespace bpfsamp::profile
