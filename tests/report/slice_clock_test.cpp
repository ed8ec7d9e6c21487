#include "collect/slice_clock.h"

#include <gmock/gmock.h>

#include "base/time.h"

namespace bpfsamp::collect {
namespace {

TEST(SliceClock, SpreadsTheCountsOfALongDelayEvenly) {
  constexpr uint64_t kSliceNs = 100'000'000;
  SliceClock clock(kSliceNs);
  clock.begin(monotonic_ns());
  clock.begin(clock.due_ns() + 1000);
  const uint64_t start_ns = clock.due_ns() - kSliceNs;
  clock.observe(start_ns + (10 * kSliceNs));
  std::vector<uint64_t> samples(10);
  uint64_t total = 0;
  for (int row = 0; row < 1000; ++row) {
    std::vector<profile::Slice> slices;
    clock.date(row == 0 ? 1001 : 1, 7, slices);
    for (const profile::Slice& slice : slices) {
      samples.at((slice.start_ns - start_ns) / kSliceNs) += slice.samples;
      total += slice.total;
    }
  }
  EXPECT_THAT(samples, testing::Each(testing::AllOf(testing::Ge(195U), testing::Le(205U))));
  EXPECT_EQ(total, 7000U);
}

TEST(SliceClock, LengthensSlicesAsARunGrows) {
  SliceClock clock(SliceClock::kAutomatic);
  const uint64_t start_ns = monotonic_ns();
  std::vector<uint64_t> milliseconds;
  for (const uint64_t seconds : {0, 100, 500, 3600}) {
    clock.begin(start_ns + (seconds * 1'000'000'000));
    milliseconds.push_back(clock.slice_ns() / 1'000'000);
  }
  EXPECT_THAT(milliseconds, testing::ElementsAre(50, 100, 500, 5000));
}

}  // namespace
}  // namespace bpfsamp::collect
