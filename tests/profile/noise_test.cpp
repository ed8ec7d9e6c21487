#include <algorithm>
#include <random>

#include <gmock/gmock.h>

#include "profile/comparison.h"
#include "support/profiles.h"
#include "support/results.h"

namespace bpfsamp::profile {
namespace {

// A program of 100 functions, of which the first takes a fifth, on a machine whose speed varies.
class Simulation {
 public:
  explicit Simulation(double spread) : spread_(spread) {}

  Comparison compare_with(double growth, size_t repeats) {
    std::array<std::vector<Profile>, 2> sides;
    for (size_t i = 0; i < repeats; ++i) {
      sides[0].push_back(run(1));
      sides[1].push_back(run(growth));
    }
    return test::must(compare(sides[0], sides[1]));
  }

 private:
  Profile run(double growth) {
    const double speed = std::normal_distribution(1.0, spread_)(random_);
    std::vector<test::KnownRow> rows;
    for (int rank = 1; rank <= 100; ++rank) {
      const double mean = speed * (rank == 1 ? growth : 1) * 2000 / rank;
      rows.push_back({{},
                      "main;f" + std::to_string(rank),
                      std::poisson_distribution<uint64_t>(mean)(random_)});
    }
    return test::known_profile({"stack"}, rows);
  }

  double spread_;
  std::mt19937 random_{5};
};

std::vector<std::string> flagged(const Comparison& comparison) {
  const Labels labels(comparison.both);
  std::vector<std::string> names;
  for (const FunctionChange& function : comparison.changes[0].functions) {
    if (function.self.is_significant()) names.push_back(labels.texts[function.label]);
  }
  return names;
}

TEST(Noise, TheSameProgramFlagsNothingAndAFifthMoreIsFound) {
  for (const auto& [spread, repeats] : {std::pair(0.02, 1), std::pair(0.04, 5)}) {
    Simulation simulation(spread);
    int alarms = 0;
    int found = 0;
    for (int pair = 0; pair < 40; ++pair) {
      const Comparison same = simulation.compare_with(1, repeats);
      alarms += !flagged(same).empty() || same.changes[0].grew_above(0);
      found += flagged(simulation.compare_with(1.2, repeats)) == std::vector<std::string>{"f1"};
    }
    EXPECT_LE(alarms, 2) << repeats;
    EXPECT_GE(found, 38) << repeats;
  }
}

TEST(Noise, RepeatedRunsWidenAndNarrowIt) {
  const auto is_significant = [](std::vector<double> before, std::vector<double> after) {
    Observations sides;
    for (const double value : before) sides[0].push_back({value});
    for (const double value : after) sides[1].push_back({value});
    return judge_whole(sides).is_significant();
  };
  EXPECT_TRUE(is_significant({100}, {120}));
  EXPECT_FALSE(is_significant({80, 100, 120}, {100, 120, 140}));
  EXPECT_FALSE(is_significant({100}, {105}));
  EXPECT_TRUE(is_significant({100, 100, 100, 100, 100}, {105, 105, 105, 105, 105}));
}

TEST(Comparison, IsForEachRunOfACommandAndElseForEachSecond) {
  const auto result = [](uint64_t samples, uint64_t seconds, std::optional<uint64_t> runs,
                         std::string scope = "app") {
    Profile profile = test::known_profile({"stack"}, {{{}, "f", samples}});
    profile.duration_ns = seconds * 1'000'000'000;
    profile.runs = runs;
    profile.scope = std::move(scope);
    return profile;
  };
  const auto ratio = [](Profile base, Profile newer) {
    const Change total =
        test::must(compare({std::move(base)}, {std::move(newer)})).changes[0].total;
    return total.after / total.before;
  };
  EXPECT_EQ(ratio(result(1000, 1, 1), result(2000, 2, 1)), 2);
  EXPECT_EQ(ratio(result(1000, 1, 1), result(2000, 2, 2)), 1);
  EXPECT_EQ(ratio(result(1000, 1, 0), result(2000, 2, 0)), 1);
  EXPECT_EQ(ratio(result(1000, 1, std::nullopt), result(2000, 2, 1)), 2);
  EXPECT_EQ(
      ratio(result(1000, 1, std::nullopt, "pid 812"), result(2000, 2, std::nullopt, "pid 812")), 1);
}

}  // namespace
}  // namespace bpfsamp::profile
