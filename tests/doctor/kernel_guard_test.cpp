#include "base/kernel_features.h"

#include <memory>

#include <bpf/btf.h>
#include <gmock/gmock.h>

#include "support/paths.h"
#include "support/report.h"

namespace bpfsamp::test {
namespace {

Outcome run_as_on(const std::string& release, Arguments arguments) {
  arguments.insert(arguments.begin(),
                   {"env", "LD_PRELOAD=" + build_path("tests/doctor/libold_kernel.so"),
                    "KERNEL_RELEASE=" + release, build_path("bpfsamp")});
  return run(arguments);
}

const Arguments kSampleFaults = {"run", "-e", "page-faults:u", "--format", "json", "--", "true"};

TEST(KernelGuard, NamesWhatAKernelsTypesLack) {
  const std::unique_ptr<btf, decltype(&btf__free)> types(btf__new_empty(), btf__free);
  btf__add_enum(types.get(), "bpf_func_id", 4);
  for (const char* helper :
       {"BPF_FUNC_get_current_task_btf", "BPF_FUNC_task_storage_get", "BPF_FUNC_get_attach_cookie",
        "BPF_FUNC_task_pt_regs", "BPF_FUNC_find_vma", "BPF_FUNC_copy_from_user_task"}) {
    btf__add_enum_value(types.get(), helper, 0);
  }
  const int number = btf__add_int(types.get(), "long", 8, BTF_INT_SIGNED);
  btf__add_struct(types.get(), "mm_struct", 16);
  btf__add_field(types.get(), "mm_rb", number, 0, 0);
  EXPECT_THAT(features_missing_from(*types),
              testing::ElementsAre("bpf_loop", testing::HasSubstr("maple tree")));
  btf__add_field(types.get(), "mm_mt", number, 64, 0);
  EXPECT_THAT(features_missing_from(*types), testing::ElementsAre("bpf_loop"));
}

TEST(KernelGuard, AnOldNumberOnAKernelWithBackportsChangesNothing) {
  if (test::kSanitized) GTEST_SKIP() << "a sanitizer allows no other preloaded library";
  SKIP_UNLESS_SAMPLING();
  const std::string release = "5.14.0-503.11.1.el9_5.x86_64";
  EXPECT_GT(parse_report(run_as_on(release, kSampleFaults).out).at(0).with_stack("*;*;*"), 0);
  EXPECT_THAT(run_as_on(release, {"doctor"}).out, testing::ContainsRegex("ok +kernel +Linux 5.14"));
}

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
  const Outcome outcome = run_as_on("6.2.0-20-generic", kSampleFaults);
  ASSERT_EQ(outcome.status, 0);
  const ReportEvent event = parse_report(outcome.out).at(0);
  EXPECT_GT(event.counted, 0);
  EXPECT_EQ(event.with_stack("*;*;*"), 0);
  EXPECT_EQ(event.details.at("unwound_in_userspace"), 0);
  EXPECT_THAT(event.text, testing::HasSubstr("can hang this kernel"));
  EXPECT_THAT(run_as_on("6.2.0-20-generic", {"doctor"}).out,
              testing::ContainsRegex("limited +kernel +Linux 6.2.0"));
}

}  // namespace
}  // namespace bpfsamp::test
