// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What userspace shares with the programs of bpf/waits.bpf.c.
#pragma once

#include <linux/types.h>

// Which of a CPU's scratches each uses. Only the clock's follows the turns of queries: for the
// others, a query's turn is its span of time.
enum { SWITCH_SCRATCH, SWEEP_SCRATCH, CLOCK_SCRATCH };

struct wait_control {
  // Only waiting between these two counts. Each is all ones until it is known.
  __u64 begin_ns;
  __u64 end_ns;
  __u64 is_hurried;    // The sweep must not wait for room for stacks.
  __u64 only_scripts;  // It takes only the long waits of processes with a language runtime.
  // The sweep's own: the process whose memory it has last found locked, and since when.
  __u64 locked_process;
  __u64 locked_ns;
};

#define WAITING_PROCESS_MARK (~1U)

// A message in a ring. See bpf/waiting_processes.h.
struct waiting_process {
  __u32 mark;  // Where a record has its event.
  __u32 pid;
  __u64 image;
  __u64 code_pages;
  __u64 time;
};
