#include "serve/history.h"

#include <gmock/gmock.h>

#include "base/time.h"
#include "report/stores.h"
#include "support/stores.h"

namespace bpfsamp::test {
namespace {

constexpr uint64_t kQuarterMinuteNs = 15 * kOneSecondNs;

// One sample, whose function is named after the file that it belongs in.
profile::Profile quarter_minute(uint64_t number) {
  return known_window(kMidnightNs + (number * kQuarterMinuteNs), kQuarterMinuteNs,
                      {{{"web"}, std::to_string(number / 3)}});
}

profile::Profile all_of(const serve::History& history, const std::string& query = "") {
  return must(report::sum_stored(history.contents({query}), {}));
}

TEST(History, KeepsFiveToSixMinutesOfEachQueryWithoutAStore) {
  serve::History history;
  history.add("other", quarter_minute(0));
  for (int number = 0; number < (9 * 3) + 1; ++number) history.add("", quarter_minute(number));
  EXPECT_EQ(samples_by_leaf(all_of(history)),
            (SamplesByLeaf{
                {"2", 3}, {"3", 3}, {"4", 3}, {"5", 3}, {"6", 3}, {"7", 3}, {"8", 3}, {"9", 1}}));
  EXPECT_EQ(all_of(history).duration_ns, 22 * kQuarterMinuteNs);
  EXPECT_EQ(samples_by_leaf(all_of(history, "other")), (SamplesByLeaf{{"0", 1}}));
}

TEST(History, EndsAFileWhereTheClockJumps) {
  serve::History history;
  history.add("", quarter_minute(1000));
  history.add("", quarter_minute(0));
  EXPECT_EQ(history.contents({""}).unwritten.size(), 2U);
  EXPECT_EQ(all_of(history).duration_ns - all_of(history).gaps_ns, 2 * kQuarterMinuteNs);
}

TEST(History, KeepsTheDeepestStackThatSamplingCanGive) {
  constexpr size_t kFrames =
      size_t{1024 + 128} * 129;  // User and kernel, each with all its inlined calls.
  profile::Profile window = quarter_minute(0);
  window.events[0].rows[0].stack.resize(kFrames);
  serve::History history;
  history.add("", window);
  history.close_file("");
  EXPECT_EQ(all_of(history).events.at(0).rows.at(0).stack.size(), kFrames);
}

TEST(ClockWatch, BelievesALeapAheadOnlyAfterADay) {
  constexpr uint64_t kYearNs = 365 * kOneDayNs;
  serve::ClockWatch watch;
  const auto at = [&](uint64_t passed_ns, uint64_t ahead_ns) {
    return watch.observe(kMidnightNs + passed_ns + ahead_ns, kOneHourNs + passed_ns);
  };
  EXPECT_EQ(at(0, 0), 0);
  EXPECT_EQ(at(kOneMinuteNs, kYearNs), static_cast<int64_t>(kYearNs));
  EXPECT_EQ(at(kOneDayNs, kYearNs), 0);
  EXPECT_EQ(watch.now().trusted_ns, kMidnightNs + kOneDayNs);
  EXPECT_EQ(at(kOneDayNs + kOneHourNs, kYearNs), 0);
  EXPECT_EQ(watch.now().trusted_ns, watch.now().ns);
  EXPECT_EQ(at(2 * kOneDayNs, 0), -static_cast<int64_t>(kYearNs));
  EXPECT_EQ(watch.now().trusted_ns, kMidnightNs + (2 * kOneDayNs));
}

TEST(StoreSize, IsReadAsPeopleWriteIt) {
  for (const char* text : {"1.5G", "1536 MiB", " 1.5gb ", "1536Mi", "1610612736"})
    EXPECT_EQ(must(serve::parse_store_size(text)), 1536 * kMiB) << text;
  for (const char* text : {"500", "G", "-1G", "1x", "1,5G", "nan", "inf", "99999999T"})
    EXPECT_THAT(error_of(serve::parse_store_size(text)), testing::HasSubstr("such as 500MiB"))
        << text;
}

TEST(StoreAge, MayBeInDays) {
  EXPECT_EQ(must(parse_duration("7d")), std::chrono::days(7));
  EXPECT_EQ(must(parse_duration("1.5D 1h")), std::chrono::hours(37));
  for (const char* text : {"d", "0d", "1h2d", "1d2d", "7days"})
    EXPECT_FALSE(parse_duration(text)) << text;
}

}  // namespace
}  // namespace bpfsamp::test
