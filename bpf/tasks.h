// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Task IDs as userspace sees them, and the set of processes in scope. It needs `settings`.
#pragma once

#include "arrays.h"

MAPPED_ARRAY(members, __u64);  // A bit for each process ID.

enum { MAX_NAMESPACE_DEPTH = 16 };

// The helper for this fails for tasks in a deeper namespace. 0 for a task that we cannot see.
__noinline int id_in_namespace(__u64 pid_address) {
  const struct pid* pid = (const struct pid*)pid_address;
  const __u32 deepest = BPF_CORE_READ(pid, level);
  const struct upid* number = __builtin_preserve_access_index(&pid->numbers[0]);
#pragma nounroll
  for (__u32 level = 0; level < MAX_NAMESPACE_DEPTH && level <= deepest; ++level) {
    if (BPF_CORE_READ(number, ns, ns.inum) == settings.pid_namespace) {
      return BPF_CORE_READ(number, nr);
    }
    number = (const void*)number + bpf_core_type_size(struct upid);
  }
  return 0;
}

static __always_inline __u32 thread_id(struct task_struct* task) {
  if (!settings.pid_namespace) return task->pid;
  return id_in_namespace((__u64)BPF_CORE_READ(task, thread_pid));
}

static __always_inline __u32 process_id(struct task_struct* task) {
  if (!settings.pid_namespace) return task->tgid;
  return id_in_namespace((__u64)BPF_CORE_READ(task, group_leader, thread_pid));
}

static __always_inline bool is_member(__u32 pid) {
  const __u64* word = element(&members, pid / 64);
  return word && (*word >> (pid % 64)) & 1;
}

// The helper for this knows only the current task.
static __always_inline bool is_in_scope(const struct cgroup* cgroup) {
  enum { MAX_CGROUP_DEPTH = 64 };
#pragma nounroll
  for (int depth = 0; depth < MAX_CGROUP_DEPTH && cgroup; ++depth) {
    if (cgroup->kn->id == settings.scope_cgroup) return true;
    cgroup = cgroup->self.parent->cgroup;
  }
  return false;
}

static __always_inline void set_member(__u32 pid, bool member) {
  __u64* word = element(&members, pid / 64);
  if (!word || !pid) return;
  const __u64 bit = 1ULL << (pid % 64);
  if (member) {
    __sync_fetch_and_or(word, bit);
  } else {
    __sync_fetch_and_and(word, ~bit);
  }
}

// A child takes after its parent. That also clears the bit of a reused process ID.
SEC("raw_tp/sched_process_fork")
int on_fork(struct bpf_raw_tracepoint_args* context) {
  const struct task_struct* child = (const struct task_struct*)context->args[1];
  const __u32 pid = settings.pid_namespace
                        ? id_in_namespace((__u64)BPF_CORE_READ(child, group_leader, thread_pid))
                        : BPF_CORE_READ(child, tgid);
  set_member(pid, is_member(process_id(bpf_get_current_task_btf())));
  return 0;
}
