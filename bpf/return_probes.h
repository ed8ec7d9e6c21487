// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Another tool's return probe replaces a return address on the stack with that of a trampoline.
// The kernel keeps the true ones in a list, from which our copy of the stack is repaired.
#pragma once

#include "arch.h"
#include "maps.h"

struct return_instance {
  unsigned long stack;  // On x86, where the return address is.
  unsigned long orig_ret_vaddr;
  struct return_instance* next;
} RELOCATED;

struct uprobe_task {
  struct return_instance* return_instances;
} RELOCATED;

struct xol_area {
  unsigned long vaddr;
} RELOCATED;

struct mm_struct___probed {
  struct {
    struct xol_area* xol_area;
  } RELOCATED uprobes_state;
} RELOCATED;

struct task_struct___probed {
  struct uprobe_task* utask;
  struct mm_struct___probed* mm;
} RELOCATED;

static __always_inline __u64 return_trampoline(struct task_struct* task) {
  const struct task_struct___probed* probed = (const void*)task;
  return BPF_CORE_READ(probed, mm, uprobes_state.xol_area, vaddr);
}

struct stack_repair {
  struct scratch* scratch;
  const struct return_instance* instance;
  __u64 trampoline;
  __u64 first_word;
  __u64 address;
  __u64 size;
};

static long repair_return(__u32 round, struct stack_repair* repair) {
  const struct return_instance* instance = repair->instance;
  if (!instance) return 1;
  repair->instance = BPF_CORE_READ(instance, next);
  const __u64 offset = BPF_CORE_READ(instance, stack) - repair->address;
  const __u64 original = BPF_CORE_READ(instance, orig_ret_vaddr);
  __u64 index = repair->first_word + (offset / 8);
  OPAQUE(index);
  if (offset >= repair->size || index >= SCRATCH_WORDS) return 0;
  __u64* word = &repair->scratch->words[index];
  if (*word == repair->trampoline) *word = original;
  return 0;
}

// Global, so that the verifier checks it once.
__noinline int repair_returns(__u32 scratch_index, __u64 task_address, __u64 first_word,
                              __u64 address, __u64 size) {
  enum { MAX_URETPROBE_DEPTH = 64 };
  const struct task_struct___probed* task = (const void*)task_address;
  if (!settings.stacks || !bpf_core_field_exists(task->utask)) return 0;
  struct stack_repair repair = {scratch_at(scratch_index),
                                BPF_CORE_READ(task, utask, return_instances),
                                return_trampoline((struct task_struct*)task),
                                first_word,
                                address,
                                size};
  if (repair.scratch) bpf_loop(MAX_URETPROBE_DEPTH, repair_return, &repair, 0);
  return 0;
}

// The scratch's words from `first_word` on are a copy of `size` bytes of the task's stack.
static __always_inline void undo_return_probes(struct scratch* scratch, struct task_struct* task,
                                               __u64 first_word, __u64 address, __u64 size) {
  const struct task_struct___probed* probed = (const void*)task;
  if (!IS_X86 || !bpf_core_field_exists(probed->utask) || !probed->utask) return;
  repair_returns(scratch->record.scratch, address_of(&scratch->frame, task), first_word, address,
                 size);
}
