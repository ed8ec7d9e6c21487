// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The entry points. Userspace loads this object once per event, with the one that suits it.
#include "pipeline.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

static __always_inline __u32 first_scratch(void) {
  return bpf_get_smp_processor_id() * MAX_SCRATCHES;
}

// The kernel never nests perf_event and tracepoint programs, so their scratch needs no lock.
static __always_inline int handle_overflow(struct overflow_context* context, enum hook hook) {
  const __u32 index = first_scratch();
  struct scratch* scratch = scratch_at(index);
  if (!scratch) return 0;
  scratch->counts.periods += context->sample_period;
  if (settings.watch_throttling && is_throttled(context)) ++scratch->counts.throttled;
  __u64 ip = context->regs.words[REG_IP];
  if (settings.ip_from_data) ip = ip_from_sample_data(context, ip);
  handle_sample(context, hook, scratch, index, ip, settings.every ?: context->sample_period);
  return 0;
}

SEC("perf_event")
int on_overflow(struct overflow_context* context) {
  return handle_overflow(context, HOOK_OVERFLOW);
}

SEC("perf_event")
int on_plain_overflow(struct overflow_context* context) {
  return handle_overflow(context, HOOK_PLAIN_OVERFLOW);
}

// Tracepoints and uprobes are shared: returning 0 would hide the event from other tools.
enum { LET_OTHERS_SEE = 1 };

SEC("tracepoint")
int on_tracepoint(void* context) {
  const __u32 index = first_scratch();
  struct scratch* scratch = scratch_at(index);
  if (!scratch) return LET_OTHERS_SEE;
  // The context's first word points to registers that hold the tracepoint's place.
  const struct registers* regs;
  __u64 ip;
  bpf_probe_read_kernel(&regs, sizeof(void*), context);
  if (settings.ip_from_task) regs = user_registers(bpf_get_current_task_btf());
  bpf_probe_read_kernel(&ip, sizeof(ip), &regs->words[REG_IP]);
  handle_sample(context, HOOK_TRACEPOINT, scratch, index, ip, settings.every);
  return LET_OTHERS_SEE;
}

// The index of a scratch of this CPU that is now ours, or -1. A preempted task keeps its scratch.
__noinline int claim_scratch(__u32 first) {
#pragma nounroll
  for (__u32 i = 0; i < settings.scratches_per_cpu; ++i) {
    const __u32 index = first + i;
    struct scratch* scratch = scratch_at(index);
    if (scratch && __sync_val_compare_and_swap(&scratch->busy, 0, 1) == 0) return index;
  }
  return -1;
}

SEC("uprobe")
int on_uprobe(struct registers* context) {
  const __u32 first = first_scratch();
  const __u32 index = claim_scratch(first);
  struct scratch* scratch = scratch_at(index);
  if (scratch) {
    handle_sample(context, HOOK_UPROBE, scratch, index, context->words[REG_IP], settings.every);
    FRESH(scratch->busy) = 0;
  } else if ((scratch = scratch_at(first))) {
    __sync_fetch_and_add(&scratch->counts.lost[LOSS_BUSY], 1);
  }
  return LET_OTHERS_SEE;
}

// Ends the sample that waits in a scratch, if there is one.
static __always_inline void finish_capture(__u32 scratch_index, const struct fpu* fpu) {
  struct scratch* scratch = scratch_at(scratch_index);
  if (!scratch || scratch->capture.hold != HOLD_WAITING) return;
  if (__sync_val_compare_and_swap(&scratch->capture.hold, HOLD_WAITING, HOLD_READING) !=
      HOLD_WAITING)
    return;
  if (load_saved_vectors(scratch, fpu) && make_key(scratch)) submit(scratch);
  FRESH(scratch->capture.hold) = HOLD_NONE;
}

// A context switch fires this right after it has saved the task's vector registers.
SEC("raw_tp/x86_fpu_regs_deactivated")
int on_switch_out(struct bpf_raw_tracepoint_args* context) {
  const __u32 first = first_scratch();
#pragma nounroll
  for (__u32 i = 0; i < settings.scratches_per_cpu; ++i) {
    finish_capture(first + i, (const struct fpu*)context->args[0]);
  }
  return 0;
}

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
