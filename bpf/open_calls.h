// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The probed calls that have been entered, and the search for those that will never return.
#pragma once

#include "bpfsamp/probes.h"

#include "uprobes.h"

// A call returns with the stack pointer that it was entered with. That tells threads, coroutines
// and recursive calls apart.
struct call_key {
  __u64 process;
  __u64 goroutine;
  __u64 sp;  // A goroutine's counts from the top of its stack, which moves as it grows.
};

struct open_call {
  __u64 start_ns;
  __u64 return_address;
  __u64 arguments[MAX_ARGUMENTS];
  __u64 ticket;  // While it is among the open calls that are counted, start_ns. Else 0.
  // The thread. Nothing keeps these addresses valid, so the stamp must be checked first.
  __u64 task;
  __u64 task_stamp;
  __u64 saved_sp;   // Where the kernel has its stack pointer.
  __u64 stack_top;  // 0 unless the call is known to be on the thread's own stack.
};

_Static_assert(sizeof(struct open_call) <= sizeof(((struct query_frame*)0)->temporaries),
               "a new call is put together there");

// Not an LRU map, which would drop calls without telling.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1);  // Userspace sets it.
  __type(key, struct call_key);
  __type(value, struct open_call);
} open_calls SEC(".maps");

static __always_inline void lose_calls(struct scratch* scratch, __u64 count) {
  scratch->counts.open_calls -= count;
  scratch->counts.seen += count;
  scratch->counts.lost[LOSS_NO_RETURN] += count;
}

// 1 for whoever is first to end a counted call: its thread or the sweep.
static __always_inline __u64 take_ticket(struct open_call* call, __u64 start_ns) {
  return __sync_val_compare_and_swap(&call->ticket, start_ns, 0) == start_ns;
}

// It changes when the task ends or runs another program, and when its memory becomes another's.
static __always_inline __u64 stamp_of(const struct task_struct* task) {
  return hash_add(hash_add(BPF_CORE_READ(task, start_time), BPF_CORE_READ(task, self_exec_id)),
                  (__u64)BPF_CORE_READ(task, mm));
}

// The C libraries keep a thread's own data at the top of its stack. A coroutine's stack has none.
__noinline int note_stack_top(__u32 index, __u64 sp) {
  struct scratch* scratch = scratch_at(index);
  if (!scratch) return 0;
  struct task_struct* task = bpf_get_current_task_btf();
  const __u64 top = task->pid == task->tgid ? task->mm->start_stack : thread_pointer(task);
  __u64 start, end;
  if (find_area(scratch, sp, &start, &end) && top < end)
    ((struct open_call*)scratch->frame.temporaries)->stack_top = top;
  return 0;
}

static __always_inline void note_thread(struct open_call* call) {
  struct task_struct* task = bpf_get_current_task_btf();
  // A goroutine may outlive the thread that it began on.
  const struct task_struct* owner = settings.probes_go ? task->group_leader : task;
  call->task = (__u64)owner;
  call->task_stamp = stamp_of(owner);
  call->saved_sp = (__u64)user_registers(task);
  call->stack_top = 0;
}

// It is in a scratch: on the stack, the verifier would follow each value that the counts can take.
struct call_sweep {
  __u64 too_old_ns;
  __u64 lost;
  __u64 left;
};

// A call is over when its thread is, or has been seen further up the same stack. Only the first is
// certain, so the other leaves the entry for a return that may yet come.
static long sweep_call(void* map, const struct call_key* key, struct open_call* call,
                       struct call_sweep** state) {
  struct call_sweep* sweep = *state;
  const __u64 start_ns = FRESH(call->start_ns);
  if (start_ns < sweep->too_old_ns ||
      stamp_of((const struct task_struct*)call->task) != call->task_stamp) {
    sweep->lost += take_ticket(call, start_ns);
    if (FRESH(call->start_ns) == start_ns) bpf_map_delete_elem(&open_calls, key);
    return STEP_ON;
  }
  __u64 sp = 0;
  bpf_probe_read_kernel(&sp, sizeof(sp), (const __u64*)call->saved_sp + REG_SP);
  if (key->sp < sp && sp <= call->stack_top) sweep->lost += take_ticket(call, start_ns);
  ++sweep->left;
  return STEP_ON;
}

// Userspace runs it at the end of each window.
SEC("raw_tp")
int sweep_calls(void* context) {
  struct scratch* scratch = scratch_at(find_free_scratch(first_scratch()));
  if (!scratch) return 0;
  struct call_sweep* sweep = (struct call_sweep*)scratch->frame.temporaries;
  *sweep = (struct call_sweep){};
  bpf_for_each_map_elem(&open_calls, sweep_call, &sweep, 0);
  // Calls that were left unseen must not fill the table for good.
  if (sweep->left > MOST_OPEN_CALLS / 4 * 3) {
    sweep->too_old_ns = bpf_ktime_get_ns() - 10000000000ULL;
    bpf_for_each_map_elem(&open_calls, sweep_call, &sweep, 0);
  }
  lose_calls(scratch, sweep->lost);
  release_scratch(scratch);
  return 0;
}
