#include "profile/histogram.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace bpfsamp::profile {

void Histogram::add(const Bucket& bucket, long double bucket_sum) {
  if (bucket.count == 0) return;
  sum += bucket_sum;
  const auto place = std::ranges::lower_bound(buckets, bucket.id, {}, &Bucket::id);
  if (place == buckets.end() || place->id != bucket.id) {
    buckets.insert(place, bucket);
    return;
  }
  place->count += bucket.count;
  place->min = std::min(place->min, bucket.min);
  place->max = std::max(place->max, bucket.max);
}

void Histogram::merge(const Histogram& other) {
  if (other.buckets.empty()) return;
  for (const Bucket& bucket : other.buckets) add(bucket, 0);
  sum += other.sum;
}

uint64_t Histogram::count() const {
  uint64_t all = 0;
  for (const Bucket& bucket : buckets) all += bucket.count;
  return all;
}

long double Histogram::min() const { return buckets.empty() ? 0 : buckets.front().min; }

long double Histogram::max() const { return buckets.empty() ? 0 : buckets.back().max; }

long double Histogram::percentile(double percent) const {
  long double rank = std::ceil(static_cast<long double>(count()) * percent / 100);
  for (const Bucket& bucket : buckets) {
    if (rank <= 1) return bucket.min;
    if (rank == bucket.count) return bucket.max;
    // Interpolating would be off by up to the whole width; the middle by at most half.
    if (rank < bucket.count) return std::midpoint(bucket.min, bucket.max);
    rank -= bucket.count;
  }
  return max();
}

}  // namespace bpfsamp::profile
