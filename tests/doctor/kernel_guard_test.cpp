#include "base/kernel_features.h"

#include <gmock/gmock.h>

#include "support/paths.h"
#include "support/report.h"

namespace bpfsamp::test {
namespace {

TEST(KernelGuard, KnowsWhichVersionsCanHang) {
  for (const char* affected :
       {"5.19.17 #1 SMP", "6.0.0-rc1 #1", "6.1.35 #1 SMP", "6.2.16 #1",
        "6.3.9-arch1-1 #1 SMP PREEMPT_DYNAMIC",
        "6.1.0-9-amd64 #1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)",
        "6.2.0-39-generic #40~22.04.1-Ubuntu SMP Ubuntu 6.2.0-39.40 6.2.16"}) {
    EXPECT_TRUE(user_reads_can_hang(affected)) << affected;
  }
  for (const char* safe : {"5.15.0-91-generic #101-Ubuntu", "6.1.36 #1", "6.3.10 #1", "6.4.0 #1",
                           "6.12.0 #1", "7.1.2 #1", "6.1.112-124.190.amzn2023.x86_64 #1 SMP",
                           "6.1.0-10-amd64 #1 SMP PREEMPT_DYNAMIC Debian 6.1.38-1 (2023-07-14)"}) {
    EXPECT_FALSE(user_reads_can_hang(safe)) << safe;
  }
}

TEST(KernelGuard, AnAffectedKernelsUserStacksAreNotWalked) {
  if (test::kSanitized) GTEST_SKIP() << "a sanitizer allows no other preloaded library";
  SKIP_UNLESS_SAMPLING();
  const std::string preload = "LD_PRELOAD=" + build_path("tests/doctor/libold_kernel.so");
  const Outcome outcome = run({"env", preload, build_path("bpfsamp"), "run", "-e", "page-faults:u",
                               "--format", "json", "--", "true"});
  ASSERT_EQ(outcome.status, 0);
  const ReportEvent event = parse_report(outcome.out).at(0);
  EXPECT_GT(event.counted, 0);
  EXPECT_EQ(event.with_stack("*;*;*"), 0);
  EXPECT_EQ(event.details.at("unwound_in_userspace"), 0);
  EXPECT_THAT(event.text, testing::HasSubstr("can hang this kernel"));
  EXPECT_THAT(run({"env", preload, build_path("bpfsamp"), "doctor"}).out,
              testing::ContainsRegex("limited +kernel +Linux 6.2.0"));
}

}  // namespace
}  // namespace bpfsamp::test
