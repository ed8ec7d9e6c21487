#include "report/selection.h"

#include <random>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "query/plan.h"
#include "report/inputs.h"
#include "support/profiles.h"
#include "support/results.h"

namespace bpfsamp::report {
namespace {

using test::must;
using testing::ElementsAre;
using testing::HasSubstr;

profile::Profile saved() {
  return test::known_profile(
      {"comm", "log2(arg2)", "signed(arg0)", "stack"},
      {{{"a-very-long-com", "3", "-2"}, "main;parse;read_[k]", 8, {}, {}, 11},
       {{"web", "12", "5"}, "main;parse", 4, {}, {}, 12},
       {{"web", "[none]", "5"}, "main;print", 2, {}, {}, 13}});
}

std::vector<std::string> rows_of(const Selection& selection) {
  const profile::Profile profile = must(selection.apply(saved()));
  EXPECT_EQ(profile.events[0].samples.filtered + profile.events[0].samples.counted, 14U);
  return test::row_texts(profile);
}

uint64_t passing(const std::string& filter) {
  return must(Selection{.filters = {filter}}.apply(saved())).events[0].samples.counted;
}

TEST(Selection, FiltersAsTheSamplerWould) {
  const std::pair<const char*, uint64_t> cases[] = {{"comm == 'web'", 6},
                                                    {"'web' != COMM", 8},
                                                    {"comm == 'a-very-long-command'", 8},
                                                    {"LOG2( arg2 ) >= 4", 4},
                                                    {"!(log2(arg2) >= 4)", 8},
                                                    {"log2(arg2) > 99 || tid == 13", 2},
                                                    {"signed(arg0) < 0", 8},
                                                    {"signed(arg0) > -1", 6},
                                                    {"sym == 'read_[k]'", 8},
                                                    {"sym ~ 'p*' && sym !~ '*t'", 4},
                                                    {"mode == 'Kernel'", 8},
                                                    {"dso == 'app'", 6},
                                                    {"dso == '/bin/app'", 6}};
  for (const auto& [filter, samples] : cases) EXPECT_EQ(passing(filter), samples) << filter;
}

TEST(Selection, ComputesWhatTheSamplersCodeDoes) {
  if (kHostArch != Arch::kX86) GTEST_SKIP() << "names a register of x86";
  std::mt19937_64 random(2);
  const char* signs[] = {"+", "-", "*", "/", "%", "<<", ">>", "<", "==", "&", "|", "&&"};
  for (int round = 0; round < 200; ++round) {
    const std::string key =
        fmt::format("(cpu {} {}) {} signed(reg.edi)", signs[random() % std::size(signs)],
                    random() % 70, signs[random() % std::size(signs)]);
    const query::Plan plan = must(query::compile({.by = {"cpu,reg.edi", key}}, Arch::kX86));
    query_frame frame{};
    frame.inputs[INPUT_CPU] = random() % 64;
    for (__u64& word : frame.registers) word = random();
    ASSERT_TRUE(plan.evaluate(frame));
    const profile::Profile profile = test::known_profile(
        {"cpu", "reg.edi"}, {{{plan.format(0, frame.key), plan.format(1, frame.key)}}});
    EXPECT_THAT(test::row_texts(must(Selection{.by = {key}}.apply(profile))),
                ElementsAre(plan.format(2, frame.key) + " 1"))
        << key;
  }
}

TEST(Selection, RegroupsFocusesAndIgnores) {
  EXPECT_THAT(rows_of({.by = {"tid", " Sym , mode"}}),
              ElementsAre("11;read;kernel 8", "12;parse;user 4", "13;print;user 2"));
  EXPECT_THAT(rows_of({.focus = {"pars?"}, .ignore = {"read_[k]"}, .by = {"stack"}}),
              ElementsAre("main;parse 4"));
  EXPECT_THAT(rows_of({.by = {"log2(arg2) * 2"}}), ElementsAre("6 8", "24 4", "[none] 2"));
}

TEST(Selection, ComparesSavedDurations) {
  const profile::Profile waits =
      test::known_profile({"duration"}, {{{"1.5ms"}, "", 3}, {{"900us"}, "", 1}, {{"0ns"}, "", 1}});
  EXPECT_THAT(test::row_texts(must(Selection{.filters = {"duration > 1ms"}}.apply(waits))),
              ElementsAre("1.5ms 3"));
}

TEST(Selection, NamesWhatWasNotSaved) {
  const auto refusal = [](const Selection& selection) {
    return test::error_of(selection.apply(saved()));
  };
  EXPECT_THAT(refusal({.filters = {"arg2 > 1"}}),
              HasSubstr("'arg2' was not saved; there is comm, dso, log2(arg2)"));
  EXPECT_THAT(refusal({.filters = {"comm > 1"}}), HasSubstr("comm is not a whole number"));
  EXPECT_THAT(refusal({.filters = {"mode == 'usr'"}}), HasSubstr("mode is never"));
  EXPECT_THAT(refusal({.events = {"faults"}}), HasSubstr("it has cycles"));
  EXPECT_THAT(test::error_of(require_function(saved(), "PARS")),
              HasSubstr("did you mean 'parse'?"));
}

TEST(Inputs, MergeByTheKeysThatAllHave) {
  const profile::Profile sum =
      must(merge_results({saved(), test::known_profile({"comm"}, {{{"web"}, "", 100}})}));
  EXPECT_THAT(test::row_texts(sum), testing::Contains("web 100"));
  EXPECT_EQ(sum.events.size(), 1U);
  EXPECT_THAT(sum.events[0].notes, testing::Contains(HasSubstr("stack is not in all")));
  EXPECT_THAT(test::error_of(
                  merge_results({saved(), test::known_profile({"comm"}, {{{"web"}, "", 1, {5}}})})),
              HasSubstr("different things"));
}

TEST(TimeRange, IsOffsetsClockTimesOrDates) {
  constexpr uint64_t kSecond = 1'000'000'000;
  const TimeRange recorded{test::kKnownStartNs, test::kKnownStartNs + (3 * 3600 * kSecond)};
  const auto seconds = [&](const char* text) -> std::string {
    const Result<TimeRange> range = parse_time_range(text, recorded);
    if (!range) return range.error().cause;
    return fmt::format("{} {}", (range->from_ns - recorded.from_ns) / 1e9,
                       (range->to_ns - recorded.from_ns) / 1e9);
  };
  const std::pair<const char*, const char*> cases[] = {
      {"2s..2.5s", "2 2.5"},
      {" 0 .. 250MS ", "0 0.25"},
      {"-10m..", "10200 10800"},
      {"..1h", "0 3600"},
      {"22:14Z..22:14:30Z", "40 70"},
      {"23:59 UTC..00:01 utc", "6340 6460"},
      {"01:00Z..", "10000 10800"},
      {"..22:14Z", "0 40"},
      {"2023-11-14T23:14+01:00..2023-11-14t22:15:00.5z", "40 100.5"},
      {"2023-11-15 00:00Z..01:00Z", "6400 10000"},
      {"2s", "not two ends"},
      {"3s..2s", "does not end after"},
      {"4h..", "is outside the 3h"},
      {"12:00Z..12:05Z", "is outside"},
      {"soon..", "neither an offset nor a time"},
      {"25:61..", "is not a time"}};
  for (const auto& [text, expected] : cases)
    EXPECT_THAT(seconds(text), HasSubstr(expected)) << text;
}

TEST(Inputs, AreNarrowedToTheNearestSlices) {
  const auto samples = [](uint64_t from_ms, uint64_t to_ms) {
    const profile::Profile profile =
        test::known_profile({"stack"}, {{{}, "f", 0, {}, {1, 2, 4, 8}}});
    const TimeRange range{test::kKnownStartNs + (from_ms * 1'000'000),
                          test::kKnownStartNs + (to_ms * 1'000'000)};
    return must(keep_range({profile}, range)).at(0).events[0].samples.counted;
  };
  EXPECT_EQ(samples(100, 300), 6U);
  EXPECT_EQ(samples(140, 260), 6U);
  EXPECT_EQ(samples(210, 220), 4U);
  EXPECT_EQ(samples(390, 400), 8U);
}

}  // namespace
}  // namespace bpfsamp::report
