#include "stacks/chains.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "stacks/stack_checks.h"
#include "support/paths.h"

namespace bpfsamp::test {
namespace {

class GeneratedChains : public testing::TestWithParam<std::tuple<int, int, int>> {};

TEST_P(GeneratedChains, AreExact) {
  SKIP_UNLESS_SAMPLING();
  const auto [clang, lld, is_static] = GetParam();
  const Chains chains = generate_chains(5000);
  const TempDir dir;
  must_run(fmt::format("{} -O2 -fomit-frame-pointer -fuse-ld={} {} {} -o {}",
                       clang != 0 ? "clang" : "gcc", lld != 0 ? "lld" : "bfd",
                       is_static != 0 ? "-static" : "-fPIE -pie",
                       dir.write("chains.c", chains.source), dir / "chains"));

  expect_exact(sample_stacks({"--", dir / "chains"}), chains);
}

std::string toolchain_name(const testing::TestParamInfo<std::tuple<int, int, int>>& info) {
  const auto [clang, lld, is_static] = info.param;
  return fmt::format("{}{}{}", clang != 0 ? "Clang" : "Gcc", lld != 0 ? "Lld" : "Bfd",
                     is_static != 0 ? "Static" : "Pie");
}

INSTANTIATE_TEST_SUITE_P(Toolchains, GeneratedChains,
                         testing::Combine(testing::Range(0, 2), testing::Range(0, 2),
                                          testing::Range(0, 2)),
                         toolchain_name);

}  // namespace
}  // namespace bpfsamp::test
