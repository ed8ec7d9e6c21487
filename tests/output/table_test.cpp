#include "render/table.h"

#include <gmock/gmock.h>

#include "examples.h"
#include "formats/folded.h"
#include "formats/numbers.h"
#include "render/comparison_table.h"
#include "support/profiles.h"
#include "support/results.h"

namespace bpfsamp::output {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

TEST(Table, ShowsAccountingKeysAndFunctions) {
  EXPECT_THAT(render::to_table(test::full_example()),
              testing::StartsWith(R"(app --fast · 2.50 s · 2023-11-14 22:13:20 UTC

cpu-clock at 1,000 Hz · total 100.0 ms
110 samples seen = 7 filtered + 100 counted + 3 lost
3 samples (2.7%) lost: 3 ring full
1 sample (1.0%) with a cut stack: 1 too deep
Throttled by the kernel 2 times
Multiplexed: it ran 50.0% of the time, and totals are scaled up
Note: cycles cannot be sampled here

 Share  Samples     Time  comm
 90.0%       90  90.0 ms  app
 10.0%       10  10.0 ms  reader

  Self   Total  Samples  Module    Function
 50.0%   50.0%       50  app       square [inlined]
 40.0%   90.0%       40  app       work
 10.0%   10.0%       10  [kernel]  do_read_[k]

  0.0%  100.0%        0  app       main
)"));
}

TEST(Table, ShowsAHistogramWithBars) {
  const std::string table =
      render::to_table(test::known_profile({"sym"}, {{{"load"}, "", 5, {4, 4, 4, 4, 1000}}}));
  EXPECT_THAT(table,
              HasSubstr("count 5  sum 1,016  min 4  p50 4  p90 1,000  p99 1,000  max 1,000\n"));
  EXPECT_THAT(table, HasSubstr(" 1,000      1   20.0%  ██████████\n"));
}

TEST(Table, SaysWhatIsLeftOut) {
  std::vector<test::KnownRow> rows;
  for (int i = 0; i < 50; ++i) rows.push_back({{std::to_string(i)}, "f" + std::to_string(i)});
  const profile::Profile profile = test::known_profile({"cpu", "stack"}, rows);
  const std::string table = render::to_table(profile, {.rows = 20});
  EXPECT_THAT(table, HasSubstr("… 40 more rows with 80.0%"));
  EXPECT_THAT(table, HasSubstr("… 20 more functions with 40.0% self"));
  EXPECT_THAT(render::to_table(profile), Not(HasSubstr("more")));
}

TEST(Table, SaysWhenThereIsNothing) {
  EXPECT_EQ(render::to_table({}), "Scope not recorded\nNo samples\n");
  EXPECT_THAT(
      render::to_table({.events = {{.name = "cycles", .samples = {.seen = 5, .filtered = 5}}}}),
      HasSubstr("No samples: the filter rejected them all"));
}

TEST(Table, FitsAnyWidthAndHoldsNoControlCharacter) {
  for (size_t width = 2; width < 130; ++width) {
    const std::string table =
        render::to_table(test::random_profile(width), {.width = width, .rows = 10});
    for (const std::string& line : test::lines_of(table)) {
      ASSERT_EQ(printable(line), line);
      ASSERT_LE(render::width_of(line), width) << line;
    }
  }
}

TEST(Table, CountsWideLettersAsTwoCells) {
  EXPECT_EQ(render::width_of("a漢e\u0301"), 4U);
  EXPECT_EQ(render::shorten("漢字漢字漢字end", 9), "漢字…end");
}

TEST(Table, WritesNumbersForPeople) {
  EXPECT_EQ(formats::grouped(UINT64_MAX), "18,446,744,073,709,551,615");
  EXPECT_EQ(formats::hist_value(-123456, false), "-123,456");
  EXPECT_EQ(formats::hist_value(0x1p64L, false), "18,446,744,073,709,551,616");
  EXPECT_EQ(formats::percent(1, 100000), "<0.1%");
  EXPECT_EQ(formats::percent(99999, 100000), ">99.9%");
}

TEST(Table, ComparesSharesAndNotCounts) {
  const auto comparison = test::must(profile::compare(
      test::known_profile({"stack"},
                          {{{}, "main;same", 2}, {{}, "main;gone", 3}, {{}, "main;grew", 5}}),
      test::known_profile(
          {"stack"}, {{{}, "main;same", 200}, {{}, "main;grew", 700}, {{}, "main;new", 100}})));
  const std::string table = formats::collect(
      [&](formats::Sink& sink) { render::write_comparison_table(comparison, {}, sink); });
  EXPECT_THAT(table, ContainsRegex("-30.0 +30.0% +- .* gone\n +\\+20.0 +50.0% +70.0% .* grew\n"
                                   " +\\+10.0 +- +10.0% .* new\n"));
  EXPECT_THAT(table, ContainsRegex(" 0.0 +20.0% +20.0% .* same\n"));
}

TEST(Table, ComparesCallersToo) {
  const auto comparison = test::must(profile::compare(
      test::known_profile({"stack"}, {{{}, "old;a", 1}, {{}, "old;b", 2}, {{}, "old;c", 3}}),
      test::known_profile({"stack"}, {{{}, "old;a", 3}, {{}, "new;b", 1}, {{}, "new;c", 2}})));
  EXPECT_THAT(formats::collect([&](formats::Sink& sink) {
                render::write_comparison_table(comparison, {.rows = 2}, sink);
              }),
              ContainsRegex("\n\n +0.0 +- +- +\\+50.0 +- +50.0% +new\n… 2 more functions"));
}

TEST(Folded, PutsEventAndKeysFirstAndJoinsSourceLines) {
  EXPECT_EQ(formats::to_folded(test::full_example()),
            "cpu-clock;app;main;work;square 50\ncpu-clock;app;main;work 40\n"
            "cpu-clock;reader;main;do_read_[k] 10\nmem-loads;0xffffffffffffffff 100\n");
}

TEST(Folded, KeepsSeparatorsInNamesAsText) {
  EXPECT_EQ(formats::to_folded(
                test::known_profile({"stack", "comm"}, {{{"", "a;b\n\x1b 9"}, "main", 2}})),
            "a\\x3bb\\x0a\\x1b\\x209;main 2\n");
}

}  // namespace
}  // namespace bpfsamp::output
