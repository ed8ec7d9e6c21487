#include "kernel/rule_tables.h"

#include <gtest/gtest.h>

#include "bpfsamp/code_address.h"
#include "support/report.h"
#include "support/results.h"

namespace bpfsamp::kernel {
namespace {

using Taught = RuleTables::Taught;

class Rules : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_UNLESS_SAMPLING();
    test::must(tables_.open());
  }
  // With 500 rules that no other file has.
  void teach(uint32_t file) {
    unwind::ChunkRules chunk;
    for (uint16_t i = 0; i < 500; ++i) {
      chunk.rules.push_back(
          {.cfa_offset = static_cast<int32_t>((file * 500) + i), .kind = RULE_SP});
      chunk.rows.push_back({i, i});
    }
    test::must(tables_.teach(code_in_file(file, 0), chunk, Taught::kWholly));
  }
  [[nodiscard]] bool is_in_kernel(uint32_t file) const {
    const uint64_t tag = chunk_tag(code_in_file(file, 0));
    const bool is_listed =
        std::ranges::any_of(directory_[chunk_set(tag) % CHUNK_SETS].ways,
                            [tag](uint64_t word) { return word >> CHUNK_PLACE_BITS == tag; });
    EXPECT_EQ(is_listed, tables_.taught(code_in_file(file, 0)) != Taught::kNot);
    return is_listed;
  }

  static constexpr size_t kBudget = size_t{2} * SEGMENT_BYTES;
  std::vector<cache_set> directory_ = std::vector<cache_set>(CHUNK_SETS);
  RuleTables tables_{std::span<cache_set, CHUNK_SETS>(directory_), kBudget};
};

TEST_F(Rules, NeverRunOutAndStayWithinTheirBudget) {
  for (uint32_t file = 1; file <= 100; ++file) {
    teach(file);
    ASSERT_TRUE(is_in_kernel(file));
    ASSERT_LE(tables_.bytes(), kBudget);
  }
  EXPECT_GT(tables_.dropped_segments(), uint64_t{SEGMENT_NUMBERS});
  EXPECT_FALSE(is_in_kernel(1));
  teach(1);
  EXPECT_TRUE(is_in_kernel(1));
}

}  // namespace
}  // namespace bpfsamp::kernel
