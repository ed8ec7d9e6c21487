#include <fmt/core.h>
#include <gtest/gtest.h>

#include "frames.h"
#include "query/code.h"
#include "random_expression.h"

namespace bpfsamp::query {
namespace {

Plan filter_plan(const std::string& filter) { return test::must(compile({filter}, Arch::kX86)); }

TEST(NameTests, MatchNamesAsPeopleKnowThem) {
  const Plan plan = filter_plan(
      R"(dso == "libz.so.1" && dso ~ '/usr/*' && "a,\"b\\" == sym && comm == "longer-than-the-kernel-keeps")");
  ASSERT_EQ(plan.code_tests.size(), 3U);
  EXPECT_TRUE(plan.code_tests[0].matches("/usr/lib/libz.so.1"));
  EXPECT_FALSE(plan.code_tests[0].matches("/usr/lib/xlibz.so.1"));
  EXPECT_TRUE(plan.code_tests[1].matches("/usr/lib/libz.so.1"));
  EXPECT_TRUE(plan.code_tests[2].matches(R"(a,"b\)"));
  EXPECT_TRUE(plan.comm_tests[0].matches("longer-than-the"));
  EXPECT_EQ(plan.name_filter.inputs, INPUT_BIT(INPUT_CODE_VERDICT) | INPUT_BIT(INPUT_COMM_VERDICT));
}

TEST(NameTests, LongListsTakeOneBit) {
  std::string kept = "pid == 1";
  std::string left_out = "pid > 1";
  for (int i = 0; i < 1000; ++i) {
    kept += fmt::format(" || pod == 'p{0}' || unit ~ 'u{0}.*'", i);
    left_out += fmt::format(" && sym != 'f{}'", i);
  }
  const Plan keeping = filter_plan(kept);
  ASSERT_EQ(keeping.cgroup_tests.size(), 2U);
  EXPECT_TRUE(keeping.cgroup_tests[1].matches("u999.service"));
  EXPECT_FALSE(keeping.cgroup_tests[1].matches("p999"));
  EXPECT_EQ(filter_plan(left_out).code_tests.size(), 1U);
}

// The first stage that rejects a sample of pid 1 in function f, whose reg.r16 is 0.
std::string rejecting_stage(const std::string& filter) {
  const Plan plan = filter_plan(filter);
  query_frame frame = RandomSample{{1, {}, {}, {}, 0}, "a", "f"}.frame_for(plan);
  for (const auto& [name, code] : {std::pair{"plain", &plan.plain_filter},
                                   {"name", &plan.name_filter},
                                   {"vector", &plan.vector_filter}}) {
    if (!code->instructions.empty() && interpret(*code, frame) == 0) return name;
  }
  return "none";
}

TEST(FilterStages, RejectAsEarlyAsTheyCan) {
  const std::pair<std::string, std::string> cases[] = {
      {"reg.r16 && sym == 'g' && pid == 2", "plain"},
      {"reg.r16 && sym == 'g' && pid == 1", "name"},
      {"reg.r16 && sym == 'f' && pid == 1", "vector"},
      {"!reg.r16 && sym == 'f' && pid == 1", "none"},
      {"(pid == 2 && reg.r16) || (pid == 3 && sym == 'f')", "plain"},
      {"(pid == 2 && reg.r16) || (pid == 1 && sym == 'g')", "name"},
      {"!(pid == 1 || reg.r16)", "plain"},
      {"reg.r16 > latency", "plain"},
      {"pid == 2 || !reg.r16", "none"},
      {"0", "plain"},
  };
  for (const auto& [filter, stage] : cases) EXPECT_EQ(rejecting_stage(filter), stage) << filter;
}

TEST(FilterStages, AreEmptyWithNothingToTest) {
  EXPECT_TRUE(filter_plan(" ").plain_filter.instructions.empty());
  EXPECT_TRUE(filter_plan("reg.r16 > 3").plain_filter.instructions.empty());
  const Plan plain = filter_plan("pid == 3 || latency > 100");
  EXPECT_TRUE(plain.name_filter.instructions.empty() && plain.vector_filter.instructions.empty());
  EXPECT_EQ(filter_plan("pid == 3 && reg.r16 && sym == 'f'").vector_filter.inputs,
            INPUT_BIT(INPUT_VECTORS));
}

TEST(FilterStages, ReadNothingOfLaterStages) {
  const uint64_t verdicts = INPUT_BIT(INPUT_COMM_VERDICT) | INPUT_BIT(INPUT_CODE_VERDICT);
  Generator generator(5);
  for (int round = 0; round < 500; ++round) {
    const std::string filter = generator.expression(4).text;
    const Plan plan = filter_plan(filter);
    EXPECT_EQ(plan.plain_filter.inputs & (verdicts | INPUT_BIT(INPUT_VECTORS)), 0U) << filter;
    EXPECT_EQ(plan.name_filter.inputs & INPUT_BIT(INPUT_VECTORS), 0U) << filter;
  }
}

}  // namespace
}  // namespace bpfsamp::query
