// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The entry points for perf events. Userspace loads this object once per event, with the one that
// suits it.
#include "hooks.h"
#include "overflows.h"
#include "tracepoint_fields.h"
#include "uprobes.h"

SEC("perf_event")
int on_overflow(struct overflow_context* context) {
  return handle_overflow(context, HOOK_OVERFLOW);
}

SEC("perf_event")
int on_plain_overflow(struct overflow_context* context) {
  return handle_overflow(context, HOOK_PLAIN_OVERFLOW);
}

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
  const enum admission admission =
      open_sample(context, HOOK_TRACEPOINT, scratch, ip, settings.every);
  if (admission == IN_SCOPE && settings.field_count) load_tracepoint_fields(context, scratch);
  close_sample(context, HOOK_TRACEPOINT, scratch, index, admission);
  return LET_OTHERS_SEE;
}

SEC("uprobe")
int on_uprobe(struct registers* context) {
  __u32 index;
  struct scratch* scratch = claim_scratch(&index);
  if (!scratch) return LET_OTHERS_SEE;
  close_sample(context, HOOK_UPROBE, scratch, index,
               open_sample(context, HOOK_UPROBE, scratch, context->words[REG_IP], settings.every));
  return release_scratch(scratch);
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
