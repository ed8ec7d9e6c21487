// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Script frames are read only once userspace has found the process's runtime, and its first sample
// may be a long wait. So userspace hears of a process as it begins to wait, and has that time.
#pragma once

#include "thread_waits.h"

static __always_inline bool has_known_runtime(struct task_struct* task) {
  const struct process_slot* slot = process_slot_of(process_id(task));
  const __u64 image = image_of(task);
  return slot && (!runtime_mismatch(slot->runtimes[ROLE_INTERPRETER], image) ||
                  !runtime_mismatch(slot->runtimes[ROLE_JIT], image));
}

// Again whenever it has mapped more code. The scratch is one of the CPU whose ring is to be used.
static __always_inline void announce_process(struct thread_wait* wait, struct task_struct* task,
                                             __u32 scratch_index) {
  if (!HAS_SCRIPTS || !settings.announces_processes || task->flags & PF_KTHREAD) return;
  const __u64 code_pages = task->mm->exec_vm;
  const __u64 stamp = code_pages + (task->self_exec_id << 32);
  if (!code_pages || wait->announced == stamp) return;
  struct scratch* scratch = scratch_at(scratch_index);
  void* ring = element(&rings, scratch_index / MAX_SCRATCHES);
  if (!scratch || !ring) return;
  struct waiting_process process = {WAITING_PROCESS_MARK, process_id(task), image_of(task),
                                    code_pages, bpf_ktime_get_ns()};
  if (!has_known_runtime(task)) {
    const bool wakes = process.time - scratch->last_wake > settings.wake_gap_ns;
    if (wakes) scratch->last_wake = process.time;
    if (ring_backlog(ring) > settings.ring_bytes / 4 ||
        bpf_ringbuf_output(ring, &process, sizeof(process),
                           wakes ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) != 0)
      return;
  }
  wait->announced = stamp;
}
