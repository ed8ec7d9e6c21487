#include "guest/in_guest.h"

#include <algorithm>

#include "support/paths.h"

namespace bpfsamp::test {

void InGuest::SetUp() {
  // Three CPUs, so that one in the middle can go offline.
  use_guest({.kernel = GetParam(),
             .files = {build_path("tests/guest/workload")},
             .more = {"--cpus", "3"}});
}

std::string name_of_kernel(const testing::TestParamInfo<std::string>& info) {
  std::string name = info.param;
  std::ranges::replace(name, '.', '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Linux, InGuest, testing::ValuesIn(kGuestKernels), name_of_kernel);

}  // namespace bpfsamp::test
