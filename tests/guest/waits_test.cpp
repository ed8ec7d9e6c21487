// Some tests of waits and calls, on older kernels: enough to load each of their programs. An
// emulated timer is too late for those that tell running functions apart.
#include <fmt/format.h>

#include "guest/in_guest.h"
#include "support/paths.h"

namespace bpfsamp::test {
namespace {

class WaitsInGuest : public InGuest {
 protected:
  void SetUp() override {
    GuestOptions options{.kernel = GetParam()};
    for (const char* file : {"waiting/waiter", "waiting/waiting_test", "calls/callee",
                             "calls/calls_test", "calls/return_prober"})
      options.files.push_back(build_path("tests/") + file);
    use_guest(options);
  }

  void expect_to_pass(const std::string& program, const std::string& filter) {
    const Outcome outcome = guest().run({program, "--gtest_filter=" + filter});
    EXPECT_EQ(outcome.status, 0) << outcome.out;
    EXPECT_THAT(outcome.out, testing::ContainsRegex("PASSED  . [1-9]"));
  }
};

TEST_P(WaitsInGuest, WaitsAndCallsAreAsOnThisKernel) {
  expect_to_pass("waiting_test", "*MayMove*:*NeverRun*:*Waker*");
  expect_to_pass("calls_test", "*Path*:*StaticProbe*:*ReturnProbe*");

  const std::string online = "/sys/devices/system/cpu/cpu1/online";
  const GuestResult result =
      sample(fmt::format("-e off-cpu --filter 'cpu == 1' -- sh -c 'echo 0 >{0}; echo 1 >{0}; sleep "
                         "1; taskset 2 waiter pingpong 200'",
                         online));
  EXPECT_GE(result.with_stack("*;rare_wait;*"), 1) << "on a CPU that was offline: " << result.json;
}

INSTANTIATE_TEST_SUITE_P(Linux, WaitsInGuest, testing::ValuesIn(kGuestKernels), name_of_kernel);

}  // namespace
}  // namespace bpfsamp::test
