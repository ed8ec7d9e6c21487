// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Puts a sample's kernel and user frames into its record.
#pragma once

#include "inputs.h"
#include "skid.h"
#include "unwind.h"

static long hash_kernel_frames(__u32 round, struct scratch** call) {
  struct scratch* scratch = *call;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    if (scratch->walk.next_word >= scratch->walk.last_word) return STEP_STOP;
    __u64 word = scratch->walk.next_word++;
    OPAQUE(word);
    scratch->record.hash = hash_add(scratch->record.hash, scratch->words[word % FRAME_WORDS]);
  }
  return STEP_ON;
}

static __always_inline __u64* kernel_frames_of(struct scratch* scratch) {
  return &scratch->words[settings.key_area];
}

// So many bytes of them are in their place.
static __always_inline void add_kernel_frames(struct scratch* scratch, long bytes) {
  if (bytes <= 0) return;
  scratch->record.kernel_frames = (__u64)bytes / 8;
  scratch->walk.last_word = settings.key_area + scratch->record.kernel_frames;
  bpf_loop(MAX_KERNEL_FRAMES / 8, hash_kernel_frames, &scratch, 0);
}

static __always_inline void start_walk(struct walk_state* walk,
                                       const volatile struct registers* regs) {
  walk->pc = regs->words[REG_IP];
  walk->sp = regs->words[REG_SP];
  walk->fp = regs->words[REG_FP];
  if (HAS_LINK_REGISTER) walk->link = regs->words[REG_LINK];
}

// A precise record's own sp and fp describe a stack that may have changed since, so that walk
// starts from the interrupt's state, as it does for a task in the kernel.
static __always_inline void load_user_state(void* context, enum hook hook, struct scratch* scratch,
                                            struct task_struct* task) {
  if (hook == HOOK_OVERFLOW && find_unsaved_state(context, scratch, scratch->record.scratch)) {
    // That has set it.
  } else if (hook >= HOOK_TRACEPOINT || settings.precise || scratch->frame.inputs[INPUT_KERNEL] ||
             (hook == HOOK_OVERFLOW && !IS_X86 && settings.is_hardware)) {
    start_walk(&scratch->walk, user_registers(task));
    asm volatile("" ::: "memory");  // The verifier forbids merging these loads with the context's.
  } else {
    start_walk(&scratch->walk, context);
  }
  scratch->record.user_sp = scratch->walk.sp;
}

static __always_inline void capture_stacks(void* context, enum hook hook, struct scratch* scratch) {
  struct task_struct* task = bpf_get_current_task_btf();
  if (settings.precise) scratch->record.hash = hash_add(scratch->record.hash, scratch->record.leaf);
  if ((hook <= HOOK_OVERFLOW || hook == HOOK_TRACEPOINT) && settings.kernel_stacks &&
      scratch->frame.inputs[INPUT_KERNEL]) {
    add_kernel_frames(scratch,
                      bpf_get_stack(context, kernel_frames_of(scratch), MAX_KERNEL_FRAMES * 8, 0));
  }
  // The kernel gives no frames while a virtual machine runs, or once it has returned to user mode.
  if (hook == HOOK_OVERFLOW && !settings.precise && scratch->frame.inputs[INPUT_KERNEL] &&
      !scratch->record.kernel_frames) {
    push_frame(scratch, scratch->frame.inputs[INPUT_IP]);
    scratch->record.kernel_frames = 1;
  }
  if (!has_user_side(task, scratch->walk.pc)) return;
  if (!scratch->record.pid) {
    scratch->record.walk_end = WALK_UNMAPPED_CODE;
  } else if (!settings.may_read_user || (hook == HOOK_OVERFLOW && !scratch->walk.sp)) {
    push_frame(scratch, locate(scratch, scratch->walk.pc));
    scratch->record.user_frames = 1;
    scratch->record.walk_end = settings.may_read_user ? WALK_SKID : WALK_UNREADABLE_STACK;
  } else {
    scratch->walk.stack_top = task->mm->start_stack + 8;
    walk_user_stack(scratch);
  }
}
