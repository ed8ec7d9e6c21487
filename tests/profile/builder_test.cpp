#include "profile/builder.h"

#include <algorithm>
#include <map>
#include <random>

#include <gmock/gmock.h>

#include "support/profiles.h"

namespace bpfsamp::profile {
namespace {

using test::known_profile;
using test::row_texts;
using testing::ElementsAre;

TEST(Builder, AddsUpEqualRowsInAnyOrder) {
  std::mt19937 random(1);
  std::vector<test::KnownRow> rows;
  std::map<std::string, uint64_t> truth;
  for (int i = 0; i < 2000; ++i) {
    rows.push_back({{std::to_string(random() % 5)},
                    "main;f" + std::to_string(random() % 9) + ";g" + std::to_string(random() % 9),
                    1 + random() % 3});
    truth[rows.back().keys[0] + ';' + rows.back().stack] += rows.back().samples;
  }
  std::vector<std::string> expected;
  for (const auto& [text, samples] : truth)
    expected.push_back(text + ' ' + std::to_string(samples));
  const Profile profile = known_profile({"cpu", "stack"}, rows);
  std::vector<std::string> texts = row_texts(profile);
  std::ranges::sort(texts);
  EXPECT_EQ(texts, expected);
  EXPECT_TRUE(std::ranges::is_sorted(profile.events[0].rows, std::greater(), &Row::total));

  std::ranges::shuffle(rows, random);
  EXPECT_EQ(known_profile({"cpu", "stack"}, rows), profile);
}

TEST(Builder, KeepsHeavyRowsAndCountsTheRestUnderOther) {
  std::vector<Profile> windows;
  for (int window = 0; window < 50; ++window) {
    std::vector<test::KnownRow> rows{{{"a"}, "main;hot", 9}, {{"b"}, "main;warm", 5}};
    for (int i = 0; i < 20; ++i) {
      const std::string name = std::to_string(window * 100 + i);
      rows.push_back({{name}, "main;f" + name, 1, {7}});
    }
    windows.push_back(known_profile({"comm", "stack"}, rows));
  }
  const Profile sum = test::merged(windows, 2);
  EXPECT_THAT(row_texts(sum),
              ElementsAre("[other];[other] 1000", "a;main;hot 450", "b;main;warm 250"));
  EXPECT_EQ(sum.events[0].samples.counted, 1700U);
  EXPECT_EQ(sum.events[0].rows[0].hist.sum, 7000);
}

TEST(Builder, ForgetsTheNamesOfEvictedRows) {
  Builder builder(10);
  for (int i = 0; i < 3000; ++i) builder.merge(known_profile({"comm"}, {{{std::to_string(i)}}}));
  EXPECT_LT(builder.intern("the next string"), 50U);
}

TEST(Builder, RepairsInvalidText) {
  EXPECT_THAT(row_texts(known_profile({"comm"}, {{{"a\xe2"}}, {{"a\xff"}}})),
              ElementsAre("a\uFFFD 2"));
}

TEST(Builder, JoinsEventsByNameAndTheirTimes) {
  Profile first = known_profile({"comm"}, {{{"a"}}});
  first.start_unix_ns = 100;
  first.duration_ns = 10;
  first.events[0].samples.lost["ring_full"] = 2;
  first.events[0].notes = {"said once"};
  Profile second = first;
  second.start_unix_ns = 110;
  second.events.insert(second.events.begin(), {.name = "page-faults"});

  const Profile sum = test::merged({first, second});
  ASSERT_EQ(sum.events.size(), 2U);
  EXPECT_THAT(row_texts(sum), ElementsAre("a 2"));
  EXPECT_EQ(sum.events[0].samples.lost_total(), 4U);
  EXPECT_THAT(sum.events[0].notes, ElementsAre("said once"));
  EXPECT_EQ(std::pair(sum.start_unix_ns, sum.duration_ns), std::pair(100UL, 20UL));
}

TEST(Builder, KeepsTwoEventsOfOneNameApart) {
  Profile twice = known_profile({"comm"}, {{{"a"}}});
  twice.events.push_back(twice.events[0]);
  const Profile sum = test::merged({twice, twice});
  ASSERT_EQ(sum.events.size(), 2U);
  EXPECT_EQ(sum.events[1].samples.counted, 2U);
}

TEST(Histogram, PercentilesAreWithinSevenPercent) {
  std::mt19937_64 random(2);
  for (int round = 0; round < 200; ++round) {
    std::vector<uint64_t> values(1 + random() % 300);
    Histogram halves[2];
    for (uint64_t& value : values) {
      value = random() >> (round % 60 + random() % 4);
      test::add_value(halves[random() % 2], value);
    }
    Histogram hist = halves[0];
    hist.merge(halves[1]);
    std::ranges::sort(values);
    ASSERT_EQ(hist.count(), values.size());
    ASSERT_EQ(hist.min(), values.front());
    ASSERT_EQ(hist.max(), values.back());
    for (const size_t percent : {1, 50, 90, 99}) {
      const long double truth = values[(values.size() * percent + 99) / 100 - 1];
      ASSERT_LE(std::abs(hist.percentile(percent) - truth), 0.07L * truth);
    }
  }
}

}  // namespace
}  // namespace bpfsamp::profile
