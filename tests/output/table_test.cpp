#include "render/table.h"

#include <gmock/gmock.h>

#include "base/text.h"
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
              testing::StartsWith(R"(app --fast · 2.50 s · from 2023-11-14 22:13:20 UTC

cpu-clock at 1,000 Hz · total 100.0 ms
110 samples seen = 7 filtered + 100 counted + 3 lost
3 samples (2.7%) lost: 3 ring full
1 sample (1.0%) with a cut stack: 1 too deep
Throttled by the kernel 2 times
Multiplexed: it ran 50.0% of the time, and totals are scaled up
Note: cycles cannot be sampled here

 Share   Self  Samples  Function          Where     Main caller
 50.0%  50.0%       50  square [inlined]  app.c:3   work
 40.0%  40.0%       40  work              app.c:22  main
 10.0%   0.0%       10  main              app.c:10  -

 Share  Of that, in library or kernel  Module    Mainly for
 10.0%  do_read_[k]                    [kernel]  main

  Self   Total  Samples  Module    Function
 50.0%   50.0%       50  app       square [inlined]
 40.0%   90.0%       40  app       work
 10.0%   10.0%       10  [kernel]  do_read_[k]
  0.0%  100.0%        0  app       main

 Share  Samples     Time  comm
 90.0%       90  90.0 ms  app
 10.0%       10  10.0 ms  reader
)"));
}

TEST(Table, FitsATerminalAndLeavesOutWhatSaysNothing) {
  profile::Profile profile = test::large_profile(3000);
  profile.scope = std::string(5000, 'x');
  const std::string table = render::to_table(profile, {.width = 80, .rows = 20, .height = 23});
  EXPECT_LE(test::lines_of(table).size(), 23U) << table;
  EXPECT_THAT(table, Not(HasSubstr("comm")));
  EXPECT_THAT(
      render::to_table(test::known_profile({"comm", "stack"}, {{{"a"}, "_start;main;hot", 999},
                                                               {{"a"}, "_start;main;cold", 1}}),
                       {.rows = 50}),
      testing::EndsWith(
          " hot       app    main\n… 1 more function with 0.1%; -o FILE.txt lists all\n"));
}

TEST(Table, ChargesTheStandardLibraryToItsCaller) {
  const profile::Profile profile =
      test::known_profile({"stack"}, {{{}, "main;a;sum;core::iter::fold;<core::ops::Add>::add", 6},
                                      {{}, "main;b;sum;std::sort;less", 1},
                                      {{}, "main;b;sum", 3}});
  EXPECT_THAT(
      render::to_table(profile, {.rows = 20}),
      ContainsRegex(
          "caller\n 90.0% +30.0% +9 +sum +app +a \\(67%\\)\n 10.0% +10.0% +1 +less +app +sum\n"));
}

TEST(Table, ChargesAScriptWithTheLibraryFunctionThatItCalled) {
  profile::Profile profile = test::known_profile(
      {"stack"}, {{{}, "eval;save;dumps;encode;memcpy", 6}, {{}, "eval;save;stub;eval", 4}});
  test::make_script(profile, "save", "/srv/app.py");
  test::make_script(profile, "dumps", "/usr/lib/python3/json/__init__.py");
  test::make_script(profile, "encode", "/usr/lib/python3/json/encoder.py");
  test::make_script(profile, "stub", "");
  const std::string table = render::to_table(profile, {.rows = 20});
  EXPECT_THAT(table, ContainsRegex("Share +Samples +Function.*\n100.0% +10 +save +app.py +-\n"));
  EXPECT_THAT(table, ContainsRegex(" 60.0% +dumps +json/__init__.py +save\n"));
}

TEST(Table, LeadsWithTheWaitsOfOwnCodeAndNotWithIdleThreads) {
  profile::Profile profile = test::known_profile({"state", "comm", "stack"},
                                                 {{{"sleep", "gc"}, "park;[unknown];futex_[k]", 3},
                                                  {{"io", "app"}, "eval;save;fsync_[k]", 2},
                                                  {{"running", "app"}, "eval;save", 1}});
  test::make_waits(profile, {997'000'000, 2'000'000, 1'000'000});
  test::make_script(profile, "save", "/srv/app.py");
  profile.strings.emplace_back("[unknown]");
  for (profile::Frame& frame : profile.frames) {
    if (profile.strings[frame.function] == "[unknown]") frame.module = profile.strings.size() - 1;
  }
  EXPECT_THAT(render::to_table(profile, {.rows = 20}), testing::EndsWith(R"(
99.7% sleep · 0.2% io · 0.1% running

 Share    Time  State    Function  Where   Main caller
  0.2%  2.0 ms  io       save      app.py  -
  0.1%  1.0 ms  running  save      app.py  -

 Share  Of that, in library or kernel  Module    Mainly for
  0.2%  fsync_[k]                      [kernel]  save

 Share      Time  State  Outside your code  Where  Main caller
 99.7%  997.0 ms  sleep  park               app    -
)"));
}

TEST(Table, ListsSystemCallsByTheirTimeWithTheirErrors) {
  profile::Profile profile =
      test::known_profile({"syscall", "errno"}, {{{"openat", "[none]"}, "", 3, {1000, 1000, 1000}},
                                                 {{"openat", "ENOENT"}, "", 2, {1000, 1000}},
                                                 {{"openat", "EACCES"}, "", 1, {4000}},
                                                 {{"fsync", "[none]"}, "", 1, {5'000'000}}});
  profile.events[0].hist = "duration";
  profile.events[0].hist_unit = "nanoseconds";
  profile.events[0].period = 1;
  EXPECT_THAT(render::to_table(profile, {.rows = 20}), testing::EndsWith(R"(
  Time  Calls     p50     p99     max  System call  Errors
5.0 ms      1  5.0 ms  5.0 ms  5.0 ms  fsync
9.0 us      6  1.0 us  4.0 us  4.0 us  openat       2 ENOENT, 1 EACCES
)"));
}

TEST(Table, ShowsSmallArgumentsInDecimal) {
  EXPECT_THAT(render::to_table(test::known_profile({"arg0", "arg1", "hex(arg2)"},
                                                   {{{"0x10", "0x7ffc0000a000", "0x10"}}})),
              ContainsRegex(" 16 +0x7ffc0000a000 +0x10\n"));
}

TEST(Table, LeadsWithTheCallersOfAProbe) {
  const profile::Profile profile =
      test::known_profile({"stack"}, {{{}, "main;often;lookup", 9}, {{}, "main;rarely;lookup", 1}},
                          "uprobe:./app:lookup");
  EXPECT_THAT(
      render::to_table(profile, {.rows = 20}),
      ContainsRegex("Caller of lookup .*caller\n 90.0% +9 +often +app +main\n 10.0% +1 +rarely "));
}

TEST(Table, SaysWhenProcessesMostlyWaited) {
  profile::Profile profile{
      .duration_ns = 10'000'000'000,
      .events = {{.name = "cpu-clock", .frequency = 1000, .samples = {.seen = 100}}}};
  EXPECT_THAT(render::to_table(profile), Not(HasSubstr("waited")));
  profile.is_of_processes = true;
  EXPECT_THAT(render::to_table(profile),
              HasSubstr("ran for 1.0% of the time. To see where: run -e wall"));
  profile.events[0].samples.seen = 9000;
  EXPECT_THAT(render::to_table(profile), Not(HasSubstr("waited")));
}

TEST(Table, ShowsTreesOfCalleesAndCallers) {
  using Kind = render::ReportView::Kind;
  const profile::Profile profile = test::known_profile(
      {"stack"}, {{{}, "main;a;lock;wait", 3}, {{}, "main;b;lock;lock", 1}, {{}, "main;b", 6}});
  const auto table = [&](const render::ReportView& view) {
    return render::to_table(profile, {.rows = view.rows.value_or(20), .view = &view});
  };
  EXPECT_THAT(table({.kind = Kind::kTree, .rows = 4}), testing::EndsWith(R"(
100.0%       -       10  main
 70.0%   60.0%        7    b
 30.0%       -        3    a
 30.0%       -        3      lock
… 2 more calls; -o FILE.txt lists all
)"));
  EXPECT_THAT(table({Kind::kCallers, "lo?k"}), testing::EndsWith(R"(
 40.0%   10.0%        4  lock
 30.0%       -        3    a
 30.0%       -        3      main
 10.0%   10.0%        1    b
 10.0%   10.0%        1      main
)"));
}

TEST(Table, FoldsTemplateArgumentsBeforeItCutsAName) {
  const std::string name = "ns::Map<std::pair<int, long>, Less<void (*)(a->b)>>::operator<< <char>";
  EXPECT_EQ(render::shorten(name, 55), "ns::Map<std::pair<…>, Less<…>>::operator<< <char>");
  EXPECT_EQ(render::shorten(name, 30), "ns::Map<…>::operator<< <…>");
  EXPECT_EQ(render::shorten("<a::Tea<u32, u64> as a::Brew>::run", 30),
            "<a::Tea<…> as a::Brew>::run");
  EXPECT_EQ(render::shorten("handler.<locals>.<lambda>", 21), "handler.<loc…<lambda>");
}

TEST(Table, GivesDurationsAndSizesTheirUnits) {
  profile::Profile profile =
      test::known_profile({"sym"}, {{{"read"}, "", 200'000, {900, 2'500'000}}});
  profile.events[0].hist_unit = "nanoseconds";
  profile.events[0].unit = "bytes";
  profile.events[0].weight = "arg2";
  EXPECT_THAT(render::to_table(profile), ContainsRegex("1.9 MiB +900 ns .* 2.5 ms +read"));
  EXPECT_EQ(formats::to_folded(profile), "read 2000000\n");
}

TEST(Table, GivesUpSomePercentilesBeforeTheNames) {
  const profile::Profile profile =
      test::known_profile({"sym"}, {{{"clock_nanosleep"}, "", 1, {7}}});
  EXPECT_THAT(render::to_table(profile, {.width = 50}),
              ContainsRegex("Samples +p50 +p99 +max +sym\n.* clock_nanosleep\n"));
}

TEST(Table, ShowsAHistogramWithBars) {
  const std::string table =
      render::to_table(test::known_profile({"sym"}, {{{"load"}, "", 5, {4, 4, 4, 4, 1000}}}));
  EXPECT_THAT(table,
              HasSubstr("count 5  sum 1,016  min 4  p50 4  p90 1,000  p99 1,000  max 1,000\n"));
  EXPECT_THAT(table, HasSubstr(" 1,000      1   20.0%  ██████████\n"));
}

TEST(Table, WithAHistogramFitsTheScreenAndStillHasEverySample) {
  for (const std::vector<std::string>& keys :
       {std::vector<std::string>{"cpu"}, {"cpu", "stack"}, {"comm", "stack"}}) {
    std::vector<test::KnownRow> rows;
    for (int i = 0; i < 40; ++i) {
      rows.push_back({{std::to_string(i)},
                      keys.size() > 1 ? "main;f" + std::to_string(i) : "",
                      1,
                      {1ULL << i}});
    }
    const profile::Profile profile = test::known_profile(keys, rows);
    for (const size_t height : {23, 30, 39}) {
      const std::string table =
          render::to_table(profile, {.width = 80, .rows = 20, .height = height});
      EXPECT_LE(std::ranges::count(table, '\n'), height) << table;
      int in_bars = 0;
      for (const std::string_view line : split(table, '\n')) {
        if (line.find("█") != line.npos) in_bars += std::stoi(std::string(split(line, ' ').at(2)));
      }
      EXPECT_EQ(in_bars, 40) << table;
    }
  }
}

TEST(Table, SaysWhatIsLeftOut) {
  std::vector<test::KnownRow> rows;
  for (int i = 0; i < 50; ++i) rows.push_back({{std::to_string(i)}, "f" + std::to_string(i)});
  const profile::Profile profile = test::known_profile({"cpu", "stack"}, rows);
  const std::string table = render::to_table(profile, {.rows = 20});
  EXPECT_THAT(table, HasSubstr("… 40 more rows with 80.0%"));
  EXPECT_THAT(table, HasSubstr("… 30 more functions with 60.0%"));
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

std::string compared(const std::vector<test::KnownRow>& base,
                     const std::vector<test::KnownRow>& newer, bool in_shares) {
  const auto comparison = test::must(profile::compare({test::known_profile({"stack"}, base)},
                                                      {test::known_profile({"stack"}, newer)}));
  const render::ReportView view{.in_shares = in_shares};
  return formats::collect([&](formats::Sink& sink) {
    render::write_comparison_table(comparison, {.rows = 20, .view = &view}, sink);
  });
}

TEST(Table, ComparesAbsoluteFiguresAndMarksNoise) {
  const std::string table = compared({{{}, "main;old;hot", 9000}, {{}, "main;same", 1000}},
                                     {{{}, "main;old;hot", 18000}, {{}, "main;same", 980}}, false);
  EXPECT_THAT(table, HasSubstr("cycles · total +89.8% · 100,000 to 189,800"));
  EXPECT_THAT(
      table,
      ContainsRegex(
          "\\+90,000 +\\+100.0% +90,000 +180,000 +grew +hot\n +-200 +-2.0% .* noise +same\n"));
  EXPECT_THAT(table, ContainsRegex("Caller, with[^\n]*\n\\+90,000[^\n]* old\n$"));
}

TEST(Table, ComparesSharesOnRequest) {
  const std::string table =
      compared({{{}, "main;same", 2}, {{}, "main;gone", 3}, {{}, "main;grew", 5}},
               {{{}, "main;same", 200}, {{}, "main;grew", 700}, {{}, "main;new", 100}}, true);
  EXPECT_THAT(table, ContainsRegex("-30.0 +30.0% +- .* gone\n +\\+20.0 +50.0% +70.0% .* grew\n"
                                   " +\\+10.0 +- +10.0% .* new\n"));
  EXPECT_THAT(table, ContainsRegex(" 0.0 +20.0% +20.0% .* same\n"));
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
