#include <algorithm>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "profile/comparison.h"
#include "profile/functions.h"
#include "profile/reshape.h"
#include "support/profiles.h"
#include "support/results.h"

namespace bpfsamp::profile {
namespace {

using test::known_profile;
using test::row_texts;
using testing::ElementsAre;
using testing::HasSubstr;

Profile two_containers() {
  return known_profile({"container", "comm", "stack"},
                       {{{"web", "nginx"}, "main;parse;parse;scan", 6},
                        {{"web", "sh"}, "main;scan", 3},
                        {{"db", "sh"}, "main;secret;parse", 1}});
}

std::vector<std::string> weight_texts(const Labels& labels,
                                      const std::vector<FunctionWeight>& all) {
  std::vector<std::string> texts;
  for (const FunctionWeight& function : all) {
    texts.push_back(
        fmt::format("{} {} {}", labels.texts[function.label], function.self, function.total));
  }
  return texts;
}

TEST(Reshape, MergesRowsWhenKeysGo) {
  EXPECT_THAT(row_texts(keep_keys(two_containers(), {"comm", "pod"})),
              ElementsAre("nginx;[none] 6", "sh;[none] 4"));
}

TEST(Reshape, LeavesNoTraceOfDroppedRows) {
  const Profile web =
      keep_rows(two_containers(), [](const KeyValues& row) { return row["container"] == "web"; });
  EXPECT_THAT(row_texts(web),
              ElementsAre("web;nginx;main;parse;parse;scan 6", "web;sh;main;scan 3"));
  EXPECT_THAT(web.strings, testing::Not(testing::Contains(testing::AnyOf("db", "secret"))));
  EXPECT_EQ(web.events[0].samples, (Accounting{.seen = 10, .filtered = 1, .counted = 9}));
}

TEST(Reshape, KeepsOneEvent) {
  const Profile faults = known_profile({"sym"}, {{{"touch"}}}, "page-faults");
  EXPECT_EQ(keep_event(test::merged({two_containers(), faults}), "page-faults"), faults);
}

TEST(Functions, CountRecursionOnce) {
  const Profile profile = two_containers();
  const Labels labels(profile);
  EXPECT_THAT(
      weight_texts(labels, weigh_functions(profile, profile.events[0], labels, Modules::kApart)),
      ElementsAre("scan 90 90", "parse 10 70", "main 0 100", "secret 0 10"));
}

TEST(Functions, FindTheCallersOfAChain) {
  const Profile profile = two_containers();
  const Labels labels(profile);
  const auto callers = [&](const std::vector<std::string>& names) {
    std::vector<uint32_t> chain;
    for (const auto& name : names)
      chain.push_back(std::ranges::find(labels.texts, name) - labels.texts.begin());
    return weight_texts(labels, weigh_callers(profile, profile.events[0], labels, chain));
  };
  EXPECT_THAT(callers({"scan"}), ElementsAre("parse 60 60", "main 30 30"));
  EXPECT_THAT(callers({"scan", "parse"}), ElementsAre("parse 60 60"));
  EXPECT_THAT(callers({"main"}), ElementsAre());
}

TEST(Comparison, UsesWhatBothSidesHaveAndNamesTheRest) {
  const Profile base = test::merged({known_profile({"comm"}, {{{"sh"}}}, "page-faults"),
                                     known_profile({"comm"}, {{{"sh"}, "", 7}})});
  const Comparison comparison = test::must(compare({base}, {two_containers()}));
  ASSERT_EQ(comparison.pairs(), 1U);
  EXPECT_EQ(comparison.before(0).rows_total(), 70U);
  EXPECT_EQ(comparison.after(0).name, "cycles");
  EXPECT_EQ(comparison.after(0).rows.size(), 2U);
  EXPECT_EQ(comparison.after(0).rows[1].key, comparison.before(0).rows[0].key);
  EXPECT_THAT(comparison.notes,
              ElementsAre(HasSubstr("page-faults"), HasSubstr("container"), HasSubstr("stack")));
}

TEST(Comparison, RefusesResultsWithNothingInCommon) {
  EXPECT_THAT(
      test::error_of(compare({known_profile({"comm"}, {}, "cpu-clock")}, {two_containers()})),
      HasSubstr("no event in common: the base has 'cpu-clock' and the other has 'cycles'"));
  EXPECT_THAT(test::error_of(compare({known_profile({"addr"}, {})}, {two_containers()})),
              HasSubstr("no key in common"));
}

}  // namespace
}  // namespace bpfsamp::profile
