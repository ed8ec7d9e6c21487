// The package and the tarball on each Debian release. These run on this machine's kernel.

#include <fmt/core.h>

#include "deploy/rollout/node.h"
#include "support/report.h"

namespace bpfsamp::test {
namespace {

class ReleaseTest : public testing::TestWithParam<std::string> {
 protected:
  // The first two load libraries on first use.
  static void expect_working_after(const std::string& installing) {
    const std::string json = here(in_release(GetParam(), fmt::format(R"(
        {{
          apt-get update
          {}
          bpfsamp serve --check --push http://127.0.0.1:1
          bpfsamp resolve --cpuid GenuineIntel-6-55-4 skx::INST_RETIRED:ANY_P
          ldconfig -p | grep libncursesw.so.6
        }} >&2
        bpfsamp run -e page-faults --format json -- sleep 0)",
                                                                     installing)));
    EXPECT_GT(parse_report(json).at(0).with_stack("*__libc_start_main*"), 0);
  }
};

TEST_P(ReleaseTest, ThePackageInstallsAndRuns) {
  expect_working_after("apt-get install -y --no-install-recommends /tmp/*.deb");
}

TEST_P(ReleaseTest, TheTarballRunsAsTheManualSays) {
  const std::string manual =
      here("grep -A1 'apt install libbpf1' " + source_path("docs/install.md") +
           " | sed 's/sudo//; s/apt install/& -y --no-install-recommends/'");
  expect_working_after("cd /tmp\n" + manual);
}

INSTANTIATE_TEST_SUITE_P(Debian, ReleaseTest, testing::Values("bookworm", "trixie", "sid"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace bpfsamp::test
