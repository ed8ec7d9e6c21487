#include "host/containers/cgroup_path.h"

#include <algorithm>
#include <random>

#include <gtest/gtest.h>

namespace bpfsamp::containers {
namespace {

TEST(CgroupPath, CluesFromRandomPathsAreWellFormed) {
  const std::string half(32, 'a');
  const std::vector<std::string> pieces = {
      "/",  "-",   ":",      "_",      half,       half,           "pod",     "-pod",  "\\x",
      "2d", "lxc", ".scope", ".slice", "machine-", "lxc.payload.", "conmon-", "user-", "\xff"};
  std::mt19937 random(1);
  int ids = 0;
  int pods = 0;
  for (int round = 0; round < 20000; ++round) {
    std::string path;
    for (size_t count = random() % 6; count > 0; --count) path += pieces[random() % pieces.size()];
    const Clues clues = read_clues(path);
    if (!clues.container_id.empty()) {
      ++ids;
      ASSERT_EQ(clues.container_id, half + half) << path;
      ASSERT_EQ(clues.unit, "") << path;
    }
    if (!clues.pod_uid.empty()) {
      ++pods;
      ASSERT_NE(path.find("pod"), std::string::npos) << path;
      ASSERT_EQ(std::count(clues.pod_uid.begin(), clues.pod_uid.end(), 'a'), 32) << path;
    }
    ASSERT_TRUE(path.ends_with(clues.unit)) << path;
  }
  EXPECT_GT(ids, 10);
  EXPECT_GT(pods, 10);
}

}  // namespace
}  // namespace bpfsamp::containers
