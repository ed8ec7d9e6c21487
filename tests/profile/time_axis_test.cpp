#include "profile/time_axis.h"

#include <random>

#include <gmock/gmock.h>

#include "profile/reshape.h"
#include "support/profiles.h"

namespace bpfsamp::profile {
namespace {

using test::kKnownSliceNs;
using test::kKnownStartNs;

Profile moved(Profile profile, uint64_t by_ns) {
  profile.start_unix_ns += by_ns;
  for (Row& row : profile.events[0].rows) {
    for (Slice& slice : row.slices) slice.start_ns += by_ns;
  }
  return profile;
}

TEST(TimeAxis, EachLengthDividesTheNext) {
  for (uint64_t length = slice_length_from(1); length < UINT64_MAX / 4;
       length = slice_length_from(length + 1))
    ASSERT_EQ(slice_length_from(length + 1) % length, 0U) << length;
}

// One thread sleeps from 0.25 s to 0.85 s, and two others for all of the second.
TEST(TimeAxis, AWaitIsInEachRangeThatItOverlaps) {
  constexpr uint64_t kMs = 1'000'000;
  Profile profile =
      test::known_profile({"stack"}, {{{}, "idle", 0, {}, {0, 0, 0, 0, 0, 0, 0, 0, 0, 2}},
                                      {{}, "nap", 0, {}, {0, 0, 0, 0, 0, 0, 0, 0, 1}, 7}});
  test::make_waits(profile, {2000 * kMs, 600 * kMs});
  const auto milliseconds = [](const Profile& part) {
    std::vector<uint64_t> totals;
    for (const Row& row : part.events[0].rows) totals.push_back(row.total / kMs);
    return totals;
  };
  const auto between = [](const Profile& whole, uint64_t from, uint64_t to) {
    return keep_time(whole, kKnownStartNs + (from * kMs), kKnownStartNs + (to * kMs));
  };
  EXPECT_THAT(milliseconds(between(profile, 0, 200)), testing::ElementsAre(400));
  EXPECT_THAT(milliseconds(between(profile, 200, 500)), testing::ElementsAre(600, 250));
  EXPECT_THAT(milliseconds(between(profile, 500, 1000)), testing::ElementsAre(1000, 350));
  EXPECT_THAT(milliseconds(between(between(profile, 200, 500), 300, 400)),
              testing::ElementsAre(200, 100));
}

TEST(TimeAxis, StaysBoundedAndExactAsResultsAddUp) {
  constexpr uint64_t kHourNs = 3'600'000'000'000;
  std::mt19937 random(1);
  Builder builder(4);
  std::map<uint64_t, uint64_t> by_hour;
  for (uint64_t i = 0; i < 3000; ++i) {
    const uint64_t offset_ns = i * 10'000'000'000;
    const uint64_t samples = 1 + (random() % 9);
    builder.merge(moved(
        test::known_profile({"stack"}, {{{}, std::to_string(random() % 20), 0, {}, {0, samples}}}),
        offset_ns));
    by_hour[(kKnownStartNs + offset_ns) / kHourNs] += samples;
  }
  const Profile sum = std::move(builder).finish();
  EXPECT_EQ(sum.slice_ns, 30'000'000'000U);
  for (const Row& row : sum.events[0].rows) EXPECT_LE(row.slices.size(), kMostSlices);
  for (const auto& [hour, samples] : by_hour)
    EXPECT_EQ(keep_time(sum, hour * kHourNs, (hour + 1) * kHourNs).events[0].rows_total(),
              10 * samples);
}

TEST(TimeAxis, GrowsCoarserWhereManyRowsAreInEverySlice) {
  std::vector<test::KnownRow> rows;
  for (int i = 0; i < 1100; ++i)
    rows.push_back({{}, std::to_string(i), 0, {}, std::vector<uint64_t>(1000, 1)});
  const Profile sum = test::merged({test::known_profile({"stack"}, rows)});
  EXPECT_EQ(sum.slice_ns, 5 * kKnownSliceNs);
  EXPECT_EQ(sum.events[0].rows[0].slices.back().samples, 5U);
}

TEST(TimeAxis, AResultWithoutOneBecomesOneSlice) {
  Profile old = test::known_profile({"stack"}, {{{}, "old", 4}});
  old.start_unix_ns = kKnownStartNs + 5'000'000'000;
  old.duration_ns = 1'000'000'000;
  const Profile newer = test::known_profile({"stack"}, {{{}, "new", 0, {}, {1, 2}}});
  for (const Profile& sum : {test::merged({old, newer}), test::merged({newer, old})}) {
    EXPECT_EQ(sum.slice_ns, 1'000'000'000U);
    EXPECT_THAT(test::row_texts(keep_time(sum, old.start_unix_ns, UINT64_MAX)),
                testing::ElementsAre("old 4"));
  }
}

TEST(TimeAxis, NarrowsAHistogramAndTheAccounting) {
  Profile profile = test::known_profile({"sym"}, {{{"f"}, "", 0, {3, 3, 9}, {2, 1}}});
  std::vector<Slice>& slices = profile.events[0].rows[0].slices;
  slices[0].bucket = 3;
  slices[1].bucket = 9;
  const Profile late = keep_time(profile, kKnownStartNs + kKnownSliceNs, UINT64_MAX);
  EXPECT_EQ(late.events[0].rows_hist(), (Histogram{{{9, 1, 9, 9}}, 9}));
  EXPECT_EQ(late.events[0].samples, (Accounting{.seen = 3, .filtered = 2, .counted = 1}));
  EXPECT_EQ(late.duration_ns, kKnownSliceNs);
}

TEST(Builder, GivesUpThreadsBeforeNames) {
  std::vector<test::KnownRow> rows;
  for (uint32_t tid = 1; tid < 100; ++tid)
    rows.push_back({{}, tid % 2 == 0 ? "even" : "odd", 1, {}, {}, tid});
  EXPECT_THAT(test::merged({test::known_profile({"stack"}, rows)}, 2).strings,
              testing::Not(testing::Contains("[other]")));
}

}  // namespace
}  // namespace bpfsamp::profile
