#include <random>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "profile/comparison.h"
#include "store/bounded_sum.h"
#include "support/stores.h"

namespace bpfsamp::test {
namespace {

// Random walks down a call tree, most of them distinct.
profile::Profile random_window(uint32_t seed, size_t rows, uint64_t start_ns = kMidnightNs) {
  std::mt19937 random(seed);
  std::vector<KnownRow> known;
  for (size_t i = 0; i < rows; ++i) {
    std::string stack = "main";
    for (size_t depth = random() % 12; depth > 0; --depth)
      stack += fmt::format(";f{}", std::countr_zero(static_cast<uint32_t>(random())));
    known.push_back({{i % 10 == 0 ? "small" : "large"},
                     stack + fmt::format(";leaf{}", random() % 5),
                     1 + (random() % 3)});
  }
  known.push_back({{"large"}, "main;a;b;c;heavy", 500});
  known.push_back({{"tiny"}, "main;rare;once", 1});
  return known_window(start_ns, kOneMinuteNs, known);
}

profile::Profile bounded(const std::vector<profile::Profile>& windows, size_t rows) {
  store::BoundedSum sum({rows}, kOneSecondNs);
  for (const profile::Profile& window : windows) sum.add(window);
  return std::move(sum).finish();
}

// The samples under each path from the keys down, as a flame graph shows them.
std::map<std::string, uint64_t> samples_by_path(const profile::Profile& profile) {
  std::map<std::string, uint64_t> samples;
  for (const profile::Row& row : profile.events[0].rows) {
    std::string path = profile.strings[row.key[0]];
    samples[path] += row.samples;
    for (const profile::FrameId frame : row.stack)
      samples[path += ';' + profile.strings[profile.frames[frame].function]] += row.samples;
  }
  return samples;
}

TEST(BoundedSum, LeavesAloneWhatFits) {
  const profile::Profile window = random_window(1, 300);
  EXPECT_EQ(bounded({window}, 300), window);
}

TEST(BoundedSum, KeepsKeysAndHeavyRowsExactAndCallPathsClose) {
  for (uint32_t seed = 0; seed < 4; ++seed) {
    const profile::Profile window = random_window(seed, 2000);
    const profile::Profile small = bounded({window}, 400);
    EXPECT_NEAR(small.events[0].rows.size(), 400, 3);
    EXPECT_EQ(small.events[0].samples.counted, window.events[0].samples.counted);
    EXPECT_THAT(small.events[0].notes, testing::ElementsAre(testing::HasSubstr("resampled")));
    EXPECT_THAT(row_texts(small),
                testing::IsSupersetOf({"large;main;a;b;c;heavy 500", "tiny;main;rare;once 1"}));

    const std::map<std::string, uint64_t> before = samples_by_path(window);
    std::map<std::string, uint64_t> after = samples_by_path(small);
    EXPECT_EQ(after["small"], before.at("small"));
    // A row stands for about 12 samples, and a path errs by less than one at each end.
    for (const auto& [path, samples] : before) EXPECT_NEAR(after[path], samples, 30) << path;
    EXPECT_EQ(after.size(), before.size());
  }
}

TEST(BoundedSum, FavoursNoFunction) {
  std::vector<KnownRow> rows;
  for (int caller = 0; caller < 200; ++caller) {
    rows.push_back({{"web"}, fmt::format("main;f{};rare", caller), 1});
    rows.push_back({{"web"}, fmt::format("main;f{};usual", caller), 4});
  }
  uint64_t rare = 0;
  for (uint64_t minute = 0; minute < 100; ++minute)
    rare += samples_by_leaf(bounded(
        {known_window(kMidnightNs + (minute * kOneMinuteNs), kOneMinuteNs, rows)}, 50))["rare"];
  EXPECT_NEAR(rare, 200 * 100, 2000);  // 3.5 standard deviations.
}

TEST(BoundedSum, RaisesNoAlarmInAComparisonButHidesNoLargeChange) {
  const auto flagged = [](uint64_t growth) {
    std::array<std::vector<profile::Profile>, 2> sides;
    for (uint64_t side = 0; side < 2; ++side) {
      std::vector<KnownRow> rows;
      for (int i = 0; i < 4000; ++i)
        rows.push_back({{"web"},
                        fmt::format("main;f{};leaf{}", i / 20, i % 20),
                        1000 * (side == 1 && i % 20 == 0 ? growth : 1)});
      sides[side].push_back(
          bounded({known_window(kMidnightNs + (side * kOneHourNs), kOneMinuteNs, rows)}, 500));
    }
    const profile::Comparison comparison = must(compare(sides[0], sides[1]));
    std::vector<std::string> names;
    for (const profile::FunctionChange& change : comparison.changes[0].functions) {
      if (change.self.is_significant())
        names.push_back(profile::Labels(comparison.both).texts[change.label]);
    }
    return names;
  };
  EXPECT_THAT(flagged(1), testing::IsEmpty());
  EXPECT_THAT(flagged(4), testing::ElementsAre("leaf0"));
}

TEST(BoundedSum, KeepsTheTimeOfEverySampleThroughManyResamplings) {
  std::vector<profile::Profile> windows;
  std::map<uint64_t, uint64_t> expected;
  for (uint32_t i = 0; i < 8; ++i) {
    windows.push_back(random_window(i, 5000, kMidnightNs + (i * kOneMinuteNs)));
    expected[windows[i].events[0].rows[0].slices[0].start_ns] = windows[i].events[0].rows_total();
  }
  const profile::Profile sum = bounded(windows, 100);
  EXPECT_LE(sum.events[0].rows.size(), 103U);
  std::map<uint64_t, uint64_t> totals;
  for (const profile::Row& row : sum.events[0].rows) {
    for (const profile::Slice& slice : row.slices) totals[slice.start_ns] += slice.total;
  }
  EXPECT_EQ(totals, expected);
}

TEST(BoundedSum, GivesUpKeysOnlyPastTwentyThousandSets) {
  const auto rows_left = [](size_t key_sets) {
    std::vector<KnownRow> rows;
    for (size_t i = 0; i < key_sets; ++i) rows.push_back({{std::to_string(i)}, "main;f"});
    const profile::Profile sum = bounded({known_window(kMidnightNs, kOneMinuteNs, rows)}, 10);
    EXPECT_EQ(sum.events[0].rows_total(), 10 * key_sets);
    return sum.events[0].rows.size();
  };
  EXPECT_EQ(rows_left(20'000), 20'000U);
  EXPECT_EQ(rows_left(21'000), 20'011U);
}

}  // namespace
}  // namespace bpfsamp::test
