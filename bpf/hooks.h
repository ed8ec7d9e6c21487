// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What every object with the pipeline has beside its own entry points.
#pragma once

#include "pipeline.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

// Tracepoints and uprobes are shared: returning 0 would hide the event from other tools.
enum { LET_OTHERS_SEE = 1 };

SEC("raw_tp/vm_unmapped_area")
int on_new_area(void* context) {
  notice_new_area(bpf_get_current_task_btf());
  return 0;
}

SEC("raw_tp/sched_process_exec")
int on_exec(void* context) {
  struct query_state* query = element(&query_state, 0);
  const __u32 pid = process_id(bpf_get_current_task_btf());
  if (query && pid == query->held_command) {
    query->held_command = 0;
    set_member(pid, true);
  }
  return 0;
}
