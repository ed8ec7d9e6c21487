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

INSTANTIATE_TEST_SUITE_P(Linux, InGuest, testing::ValuesIn(kGuestKernels), [](const auto& info) {
  std::string name = info.param;
  std::ranges::replace(name, '.', '_');
  return name;
});

}  // namespace bpfsamp::test
