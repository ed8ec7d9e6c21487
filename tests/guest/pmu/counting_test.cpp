// The model's plain counts, as perf reads them. Tests of counting rely on them.
#include <fmt/format.h>

#include "base/text.h"
#include "guest/pmu/on_pmu.h"

namespace bpfsamp::test {
namespace {

std::vector<uint64_t> perf_counts(const std::string& listing) {
  std::vector<uint64_t> counts;
  for (const std::string_view line : split(listing, '\n'))
    counts.push_back(parse_number(line.substr(0, line.find(','))).value_or(0));
  return counts;
}

TEST_P(OnPmu, TheModelCountsBranchesAndMisses) {
  if (!has_program("perf")) GTEST_SKIP() << "perf is not installed";
  if (cpu().hybrid) GTEST_SKIP() << "perf lists each type of core apart";
  const auto counts = [this](const std::string& events, const std::string& step) {
    return perf_counts(sh(fmt::format("perf stat -x, -e {} planted {} 2>&1", events, step)));
  };
  EXPECT_THAT(
      counts("instructions:u,branches:u,branch-misses:u", "split"),
      testing::ElementsAre(about(SPLIT_INSTRUCTIONS, 0.01), about(SPLIT_INSTRUCTIONS / 2, 0.01),
                           about(SPLIT_INSTRUCTIONS / 2 / 32, 0.01)));
  constexpr uint64_t kWarmingLoads = 1 << 18;  // The lines of in_ram.
  EXPECT_THAT(counts("cache-misses:u", "ram"),
              testing::ElementsAre(about(SLOW_ACCESSES + kWarmingLoads, 0.02)));
}

TEST_P(OnPmu, TheModelSharesOutItsSlots) {
  if (!has_program("perf")) GTEST_SKIP() << "perf is not installed";
  if (!cpu().adaptive_pebs || cpu().hybrid) GTEST_SKIP() << "needs top-down metrics on all CPUs";
  const std::vector<uint64_t> counts =
      perf_counts(sh("perf stat -x, -e '{slots,topdown-retiring,topdown-bad-spec,topdown-fe-bound,"
                     "topdown-be-bound}' planted split 2>&1"));
  const uint64_t tenth = uint64_t{SPLIT_INSTRUCTIONS} * (cpu().two_latencies ? 6 : 5) / 10;
  EXPECT_THAT(counts, testing::ElementsAre(about(10 * tenth, 0.05), about(4 * tenth, 0.05),
                                           about(tenth, 0.05), about(2 * tenth, 0.05),
                                           about(3 * tenth, 0.05)));
}

}  // namespace
}  // namespace bpfsamp::test
