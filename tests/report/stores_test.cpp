#include "support/stores.h"

#include <filesystem>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "formats/saved_result.h"
#include "support/paths.h"
#include "support/process.h"

namespace bpfsamp::test {
namespace {

using testing::HasSubstr;

class StoreReport : public testing::Test {
 protected:
  // From 02:00 UTC. Each minute has one sample for each host, in a function such as "at_0312".
  void fill(const std::string& host, uint64_t minutes) {
    store::Writer writer(folder_ / host);
    for (uint64_t minute = 120; minute < 120 + minutes; ++minute) {
      store_window(writer,
                   known_window(kMidnightNs + (minute * kOneMinuteNs), kOneMinuteNs,
                                {{{host}, fmt::format("at_{:02}{:02}", minute / 60, minute % 60)}},
                                {"host", "stack"}));
    }
  }
  [[nodiscard]] Outcome ask(const std::string& arguments) const {
    return shell(fmt::format("cd {}; TZ=Fixed/UTC+02:00:00 {} report {} --format json",
                             folder_.path(), build_path("bpfsamp"), arguments));
  }
  [[nodiscard]] profile::Profile result_of(const std::string& arguments) const {
    const Outcome outcome = ask(arguments);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return must(formats::parse_saved_result(outcome.out));
  }

  TempDir folder_;
};

TEST_F(StoreReport, TakesEveryFormOfTime) {
  fill("a", 185);
  for (const char* time :
       {"02:12Z..02:14Z", "04:12..04:14", "2023-11-15T02:12Z..2023-11-15T02:14:10Z", "12m..14m",
        "1700014320..1700014440000", "-173m..-171m"}) {
    const profile::Profile result = result_of(std::string("a --time ") + time);
    EXPECT_EQ(samples_by_leaf(result), (SamplesByLeaf{{"at_0212", 1}, {"at_0213", 1}})) << time;
    EXPECT_EQ(result.duration_ns, 2 * kOneMinuteNs) << time;
  }
  EXPECT_EQ(samples_by_leaf(result_of("a --time -10m..")).size(), 10U);
  EXPECT_THAT(ask("a --time 12:00..12:05").err, HasSubstr("is outside the 3h5m"));
}

TEST_F(StoreReport, NeighbouringRangesShareNoSample) {
  fill("a", 185);
  for (const char* border : {"02:59:40Z", "03:00:20Z", "03:09:58Z", "05:02:31Z"}) {
    EXPECT_EQ(result_of(fmt::format("a --time ..{}", border)).events.at(0).samples.counted +
                  result_of(fmt::format("a --time {}..", border)).events.at(0).samples.counted,
              185U)
        << border;
  }
}

TEST_F(StoreReport, OpensOnlyWhatItNeedsAndGoesOnWithoutADamagedFile) {
  fill("a", 25);
  const std::string first = must(store::Listing::read({folder_ / "a"})).files.at(0).path;
  std::filesystem::resize_file(first, 100);
  EXPECT_EQ(ask("a --time -15m..").err, "");
  EXPECT_THAT(ask("a").err,
              HasSubstr(std::filesystem::path(first).filename().string() + " is damaged"));
  const profile::EventProfile event = result_of("a").events.at(0);
  EXPECT_EQ(event.samples.counted, 15U);
  EXPECT_THAT(event.notes, testing::Contains(HasSubstr("1 file of the store could not be read")));
  EXPECT_EQ(ask("a --time ..5m").status, 1);
}

TEST_F(StoreReport, AddsUpHostsButNotCopies) {
  fill("a", 25);
  fill("b", 15);
  ASSERT_EQ(shell("cd " + folder_.path() + "; mkdir all; cp a/* b/* all").status, 0);
  for (const char* folders : {"a b", "all", "a b all a"}) {
    const profile::Profile result =
        result_of(fmt::format("{} --time 02:12Z..02:18Z --by host", folders));
    EXPECT_THAT(row_texts(result), testing::ElementsAre("a 6", "b 3")) << folders;
    EXPECT_EQ(result.duration_ns - result.gaps_ns, 6 * kOneMinuteNs);
  }
  ASSERT_EQ(ask("a -o a/saved.json -o saved.json").status, 0);
  EXPECT_EQ(result_of("a").events.at(0).samples.counted, 25U);
  EXPECT_EQ(result_of("b saved.json --time 02:10Z..").events.at(0).samples.counted, 20U);
  EXPECT_EQ(result_of("b saved.json --time 02:20Z..").events.at(0).samples.counted, 5U);
  EXPECT_THAT(ask("a --base b").out, HasSubstr("\"per\": \"second\""));
}

TEST_F(StoreReport, KeepsApartWhatMustNotBeAddedUp) {
  store::Writer writer(folder_ / "a");
  const auto minute = [](uint64_t number, const KnownRow& row,
                         const std::vector<std::string>& keys) {
    return known_window(kMidnightNs + (number * kOneMinuteNs), kOneMinuteNs, {row}, keys);
  };
  profile::Profile weighted = minute(0, {{"web"}, "f", 1}, {"container", "stack"});
  weighted.events[0].weight = "arg0";
  store_window(writer, weighted, "all");
  store_window(writer, minute(1, {{"web"}, "f", 2}, {"container", "stack"}), "all");
  store_window(writer, minute(2, {{"web", "3"}, "f", 4}, {"container", "cpu", "stack"}), "all");
  store_window(writer, minute(2, {{"web"}, "f", 8}, {"container", "stack"}), "web");
  settle(writer, {kMidnightNs + kOneDayNs});

  std::map<std::string, uint64_t> samples;
  for (const profile::EventProfile& event : result_of("a").events)
    samples[event.name] = event.samples.counted;
  EXPECT_EQ(samples, (std::map<std::string, uint64_t>{{"page-faults (all)", 6},
                                                      {"page-faults (all) (earlier)", 1},
                                                      {"page-faults (web)", 8}}));
  EXPECT_THAT(row_texts(result_of("a/query-all -e page-faults")),
              testing::ElementsAre("web;3;f 4", "web;[none];f 2"));
}

}  // namespace
}  // namespace bpfsamp::test
