#pragma once

#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "base/fd.h"

namespace bpfsamp {

// The arguments of perf_event_open that say whom to count.
struct PerfTarget {
  int pid = -1;  // A cgroup's descriptor if `is_cgroup`.
  int cpu = -1;
  bool is_cgroup = false;
};

// Invalid on failure, with errno set. `attr` may be longer than this header's if its size says so.
[[nodiscard]] inline Fd perf_open(perf_event_attr& attr, PerfTarget target, int group_fd = -1) {
  if (attr.size == 0) attr.size = sizeof attr;
  const unsigned long flags = PERF_FLAG_FD_CLOEXEC | (target.is_cgroup ? PERF_FLAG_PID_CGROUP : 0);
  return Fd(static_cast<int>(
      syscall(SYS_perf_event_open, &attr, target.pid, target.cpu, group_fd, flags)));
}

}  // namespace bpfsamp
