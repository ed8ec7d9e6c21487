#include "collect/verdict_cache.h"

#include <gtest/gtest.h>

#include "support/cgroup.h"
#include "support/results.h"

namespace bpfsamp::collect {
namespace {

using test::must;

// The programs hash this count into the key of an unknown cgroup, which thus asks again.
TEST(Verdicts, AnEvictedCgroupIsCounted) {
  if (!test::can_make_cgroups()) GTEST_SKIP() << "needs root and cgroup v2";
  const plan::Job job = must(plan::Job::make({.events = {"cpu-clock"}}));
  host::Host host(must(helper::Spawner::start()), {});
  const auto cgroups = must(host.cgroups("/"));
  const auto kernel = std::make_unique<query_state>();
  VerdictCache verdicts(job, *kernel, host);
  uint64_t id = uint64_t{1} << 40;
  const auto judge_next_of_first_set = [&] {
    while (hashed_set(verdict_hash(job.seed, INPUT_CGROUP_VERDICT, id, 0)) % VERDICT_SETS != 0)
      ++id;
    verdicts.judge_cgroup(id++, *cgroups);
  };
  for (int way = 0; way < CACHE_WAYS; ++way) judge_next_of_first_set();
  EXPECT_EQ(kernel->evicted_cgroups, 0U);
  judge_next_of_first_set();
  EXPECT_EQ(kernel->evicted_cgroups, 1U);
}

}  // namespace
}  // namespace bpfsamp::collect
