// Tracepoints and uprobes. The kernel's own count shows that the right one was found.

#include <unistd.h>

#include <functional>

#include "base/files.h"
#include "base/perf_open.h"
#include "events/tracefs.h"
#include "fixtures.h"

namespace probed {

volatile int total = 0;
[[gnu::noinline]] void add(int value) { total = total + value; }
[[gnu::noinline]] void add(int first, int second) { total = total + first * second; }
extern "C" [[gnu::noinline]] void probed_c_function() { total = total + 1; }

}  // namespace probed

namespace bpfsamp::events {
namespace {

// Empty if the kernel does not let us count.
std::optional<uint64_t> count_during(const Event& event, const std::function<void()>& work) {
  std::vector<Fd> fds;
  for (const Counter& counter : event.counters) {
    perf_event_attr attr = counter.attr;
    if (event.kind == Kind::kUprobe) {
      attr.uprobe_path = reinterpret_cast<uintptr_t>(event.uprobe_path.c_str());
    }
    fds.push_back(perf_open(attr, {.pid = 0}));
    if (!fds.back().valid() && (errno == EACCES || errno == EPERM)) return std::nullopt;
  }
  work();
  uint64_t sum = 0;
  for (const Fd& fd : fds) {
    uint64_t count = 0;
    EXPECT_EQ(read(fd.get(), &count, sizeof count), sizeof count);
    sum += count;
  }
  return sum;
}

TEST(Tracepoints, NamesGlobsAndMisspellings) {
  FakeSysfs sysfs;
  sysfs.write("kernel/tracing/events/sched/enable", "0\n");
  sysfs.write("kernel/tracing/events/sched/sched_switch/id", "361\n");
  sysfs.write("kernel/tracing/events/sched/sched_wakeup/id", "359\n");
  sysfs.write("kernel/tracing/events/xhci-hcd/xhci_Handle/id", "7\n");
  const MachineOptions machine = sysfs.with(kSkylake);
  const Event event = event_of("SCHED:sched_switch/period=5/", machine);
  EXPECT_EQ(event.kind, Kind::kTracepoint);
  EXPECT_EQ(event.period, 5);
  EXPECT_EQ(event.counters[0].attr.type, PERF_TYPE_TRACEPOINT);
  EXPECT_EQ(event.counters[0].attr.config, 361);
  EXPECT_EQ(counter_of("xhci-hcd:xhci_handle:k", machine).attr.config, 7);
  const auto all = test::must(resolve({"sched:*"}, machine));
  ASSERT_EQ(all.size(), 2);
  EXPECT_EQ(all[1].name, "sched:sched_wakeup");
  EXPECT_THAT(refusal("sched:sched_swich", machine), HasSubstr("'sched:sched_switch'?"));
  EXPECT_THAT(refusal("shed:sched_switch", machine), HasSubstr("'sched:sched_switch'?"));
  EXPECT_THAT(refusal("sched:../../id", machine), Not(HasSubstr("no error")));
  EXPECT_THAT(refusal("sched:sched_switch", FakeSysfs().with(kSkylake)),
              HasSubstr("cannot read the tracepoints"));
}

TEST(Tracepoints, CountWithoutChangingTheMounts) {
  const auto tracefs_mounts = [] {
    return test::must(read_file("/proc/self/mounts")).find("tracefs") != std::string::npos;
  };
  const bool mounted = tracefs_mounts();
  const Result<Tracefs> tracefs = Tracefs::open("/sys");
  if (!tracefs || !tracefs->has_system("syscalls")) GTEST_SKIP() << "no syscall tracepoints";
  const auto count = count_during(event_of("syscalls:sys_enter_getppid"), [] {
    for (int i = 0; i < 17; ++i) getppid();
  });
  if (!count) GTEST_SKIP() << "not allowed to open tracepoints";
  EXPECT_EQ(count, 17);
  EXPECT_EQ(tracefs_mounts(), mounted);
}

TEST(Uprobes, CountTheCallsOfEveryFunctionOfTheName) {
  if (access("/sys/bus/event_source/devices/uprobe", F_OK) != 0) GTEST_SKIP() << "no uprobes";
  const auto calls = [](const std::string& symbol) {
    return count_during(event_of("uprobe:/proc/self/exe:" + symbol), [] {
      probed::probed_c_function();
      for (int i = 0; i < 10; ++i) probed::add(i);
      for (int i = 0; i < 100; ++i) probed::add(i, i);
    });
  };
  if (!calls("probed_c_function")) GTEST_SKIP() << "not allowed to open uprobes";
  EXPECT_EQ(calls("probed_c_function"), 1);
  EXPECT_EQ(calls("_ZN6probed3addEi"), 10);
  EXPECT_EQ(calls("probed::add(int, int)"), 100);
  EXPECT_EQ(calls("probed::add"), 110);
}

extern "C" auto* choose_probed_function() { return probed::probed_c_function; }
extern "C" [[gnu::ifunc("choose_probed_function")]] void probed_indirect_function();

TEST(Uprobes, Refusals) {
  const test::TempDir folder;
  const std::string self = "uprobe:/proc/self/exe:";
  EXPECT_THAT(refusal(self + "probed_c_fucntion"), HasSubstr("mean 'probed_c_function'?"));
  EXPECT_THAT(refusal(self + "getppid"), HasSubstr("defines no function 'getppid'"));
  probed_indirect_function();  // Or the linker would drop it.
  EXPECT_THAT(refusal(self + "probed_indirect_function"), HasSubstr("IFUNC"));
  EXPECT_THAT(refusal("uprobe:/proc/self/exe"), HasSubstr("write uprobe:PATH:SYMBOL"));
  EXPECT_THAT(refusal("uprobe:" + folder / "none:f"), HasSubstr("No such file"));
  EXPECT_THAT(refusal("uprobe:" + folder.write("script", "#!/bin/sh\n") + ":f"),
              HasSubstr("is not an ELF"));
  const std::string cut = test::must(read_file("/proc/self/exe", 1024 * kMiB)).substr(0, 5000);
  EXPECT_THAT(refusal("uprobe:" + folder.write("cut", cut) + ":main"), HasSubstr("/cut"));
}

}  // namespace
}  // namespace bpfsamp::events
