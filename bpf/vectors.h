// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Vector and extended registers. A sample either brings them along, or waits in its scratch while a
// preemptor thread is woken: switching the task out makes the kernel save them to memory.
#pragma once

#include "inputs.h"

struct perf_regs {
  __u64 abi;
  void* regs;
} RELOCATED;

struct perf_sample_data___registers {
  struct perf_regs regs_intr;
} RELOCATED;

// Only the first member exists without the SIMD sampling interface.
struct x86_perf_regs {
  __u64* xmm_regs;
  __u64* ymmh_regs;
  __u64* zmmh_regs;
  __u64* h16zmm_regs;
  __u64* opmask_regs;
  __u64* egpr_regs;
  __u64* ssp;
} RELOCATED;

union fpregs_state {
  __u8 __padding[1];
};

struct fpstate {
  union fpregs_state regs;
} RELOCATED;

struct fpu {
  struct fpstate* fpstate;
} RELOCATED;

struct task_struct___scheduled {
  int prio;
} RELOCATED;

enum {
  REGS_ABI_SIMD = 4,
  PF_EXITING = 4,
  FIRST_NORMAL_PRIORITY = 100,
  PLAIN_REGISTERS = 15,  // r15 to di
  // bx, si or di stands in for ip while the copy of an instruction is single-stepped.
  STEPPING_REGISTERS = 0x6020,
  ARITHMETIC_FLAGS = 0xcd5,
  TRAP_FLAG = 0x100,
  UPROBE_SLOT_BYTES = 128,
  LONGEST_PUSH = 2,
  PROMPT_SWITCH_NS = 200000,
};

static long copy_vector_word(__u32 index, struct scratch** call) {
  struct scratch* scratch = *call;
  index %= MAX_VECTOR_WORDS;
  const __u32 bank = settings.vectors.places[index].bank;
  const __u64* words = bank < BANK_COUNT ? (const __u64*)scratch->capture.banks[bank] : NULL;
  __u64* word = &scratch->frame.vectors[index];
  *word = 0;
  if (words && bpf_probe_read_kernel(word, 8, words + settings.vectors.places[index].word)) {
    scratch->frame.missing |= INPUT_BIT(INPUT_VECTORS);
  }
  return 0;
}

static __always_inline void copy_vectors(struct scratch* scratch) {
  bpf_loop(settings.vectors.word_count, copy_vector_word, &scratch, 0);
}

#define SAMPLED_BANK(regs, member) \
  (bpf_core_field_exists(regs->member) ? (__u64)BPF_CORE_READ(regs, member) : 0)

// False if the sample has none. On other events than those probed, the pointers are garbage.
static __always_inline bool find_sampled_banks(void* context, __u64* banks) {
  const struct overflow overflow = overflow_of(context);
  const struct x86_perf_regs* regs = overflow.regs;
  if (settings.vectors.source == VECTORS_PEBS) {
    banks[BANK_XMM] = SAMPLED_BANK(regs, xmm_regs);
    return banks[BANK_XMM] != 0;
  }
  const struct perf_sample_data___registers* data = (const void*)overflow.data;
  regs = BPF_CORE_READ(data, regs_intr.regs);
  if (!regs || !(BPF_CORE_READ(data, regs_intr.abi) & REGS_ABI_SIMD)) return false;
  banks[BANK_XMM] = SAMPLED_BANK(regs, xmm_regs);
  banks[BANK_YMM_HIGH] = SAMPLED_BANK(regs, ymmh_regs);
  banks[BANK_ZMM_HIGH] = SAMPLED_BANK(regs, zmmh_regs);
  banks[BANK_ZMM16] = SAMPLED_BANK(regs, h16zmm_regs);
  banks[BANK_MASK] = SAMPLED_BANK(regs, opmask_regs);
  banks[BANK_EXTENDED] = SAMPLED_BANK(regs, egpr_regs);
  banks[BANK_SSP] = SAMPLED_BANK(regs, ssp);
  return true;
}

static __always_inline void count_loss(struct scratch* scratch, enum loss reason) {
  __sync_fetch_and_add(&scratch->counts.lost[reason], 1);
}

// Kernel code has no vector state of its own. A preemptor that woke itself would never stop.
static __always_inline bool needs_switch(enum hook hook, const struct scratch* scratch) {
  return hook != HOOK_PLAIN_OVERFLOW && settings.vectors.source == VECTORS_SWITCH &&
         !scratch->frame.inputs[INPUT_KERNEL] &&
         !(scratch->frame.missing & INPUT_BIT(INPUT_VECTORS)) &&
         process_id(bpf_get_current_task_btf()) != settings.vectors.own_pid;
}

static __always_inline void hold_for_switch(struct scratch* scratch) {
  void* preemptor = element(&rings, settings.vectors.first_preemptor + bpf_get_smp_processor_id());
  if (!preemptor) return count_loss(scratch, LOSS_NOT_SWITCHED);
  struct capture* capture = &scratch->capture;
  capture->task = bpf_get_current_task();
  capture->time = bpf_ktime_get_ns();
  bpf_probe_read_kernel(capture->registers, COPIED_REGISTERS * 8,
                        user_registers(bpf_get_current_task_btf()));
  FRESH(capture->hold) = HOLD_WAITING;
  bpf_ringbuf_output(preemptor, &capture->time, sizeof(capture->time), BPF_RB_FORCE_WAKEUP);
}

// For a sample that needs no switch.
static __always_inline void load_vectors(void* context, enum hook hook, struct scratch* scratch) {
  if (hook == HOOK_PLAIN_OVERFLOW || settings.vectors.source == VECTORS_NONE) return;
  if (settings.vectors.source != VECTORS_SWITCH && hook == HOOK_OVERFLOW &&
      find_sampled_banks(context, scratch->capture.banks)) {
    copy_vectors(scratch);
  } else {
    scratch->frame.missing |= INPUT_BIT(INPUT_VECTORS);
  }
}

// Gives up a sample that still waits, since the next one needs the scratch. False if this is an NMI
// in the middle of a capture.
static __always_inline bool vacate_scratch(struct scratch* scratch, __u64 ip) {
  if (settings.vectors.source != VECTORS_SWITCH) return true;
  const __u32 hold = __sync_val_compare_and_swap(&scratch->capture.hold, HOLD_WAITING, HOLD_NONE);
  if (hold == HOLD_WAITING) count_loss(scratch, LOSS_NOT_SWITCHED);
  if (hold != HOLD_READING) return true;
  if (!(settings.skip_kernel && is_kernel_address(ip))) count_loss(scratch, LOSS_BUSY);
  return false;
}

// After a uprobe's program the kernel emulates the probed instruction if it is a push or a nop,
// and else prepares to single-step a copy of it. Neither has touched a vector register yet.
static __always_inline bool is_at_uprobe(const __u64* now, const __u64* then) {
  if (now[REG_FLAGS] & TRAP_FLAG) return now[REG_IP] % UPROBE_SLOT_BYTES == 0;
  return now[REG_IP] - then[REG_IP] <= LONGEST_PUSH;
}

static __always_inline bool has_stood_still(struct task_struct* task,
                                            const struct capture* capture) {
  __u64 now[COPIED_REGISTERS];
  bpf_probe_read_kernel(now, sizeof(now), user_registers(task));
  const __u64* then = capture->registers;
  const bool is_stepping = settings.vectors.after_uprobe && now[REG_FLAGS] & TRAP_FLAG;
  __u64 changes = (now[REG_FLAGS] ^ then[REG_FLAGS]) & ARITHMETIC_FLAGS;
#pragma unroll
  for (int i = 0; i < PLAIN_REGISTERS; ++i) {
    if (!(is_stepping && STEPPING_REGISTERS >> i & 1)) changes |= now[i] ^ then[i];
  }
  if (changes) return false;
  if (settings.vectors.after_uprobe) return is_at_uprobe(now, then);
  return now[REG_IP] == then[REG_IP] && now[REG_SP] == then[REG_SP];
}

// A loop can come back to the same general registers. So unless the preemptor is sure to have
// caused this switch, it must also have come at once.
static __always_inline bool is_prompt(struct task_struct* task, const struct capture* capture) {
  const int priority = ((struct task_struct___scheduled*)task)->prio;
  return (capture->switch_is_prompt && priority >= FIRST_NORMAL_PRIORITY) ||
         bpf_ktime_get_ns() - capture->time < PROMPT_SWITCH_NS;
}

// False if the sample is lost.
static __always_inline bool load_saved_vectors(struct scratch* scratch, const struct fpu* fpu) {
  struct task_struct* task = bpf_get_current_task_btf();
  struct capture* capture = &scratch->capture;
  // The tracepoint also fires when an exiting task drops its registers without saving them.
  if (bpf_get_current_task() != capture->task || task->flags & PF_EXITING ||
      !is_prompt(task, capture)) {
    count_loss(scratch, LOSS_NOT_SWITCHED);
    return false;
  }
  if (!has_stood_still(task, capture)) {
    count_loss(scratch, LOSS_MOVED_ON);
    return false;
  }
  const struct fpstate* state = BPF_CORE_READ(fpu, fpstate);
  const __u64 area = (__u64)&state->regs;
  struct xsave_header header = {.in_use = 1 << XSAVE_SSE};
  if (settings.vectors.has_xsave) {
    bpf_probe_read_kernel(&header, sizeof(header), (const void*)(area + XSAVE_HEADER_OFFSET));
  }
  find_banks(area, header, settings.vectors.components, capture->banks);
  copy_vectors(scratch);
  return true;
}
