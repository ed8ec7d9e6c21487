// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A hardware counter's interrupt comes late: in the other mode, or amid the way from one to the
// other, where the kernel has not yet saved the task's user registers.
#pragma once

#include "arch.h"
#include "sample_data.h"

enum {
  REG_CX = 11,
  REG_SS = 20,
  USER_SS = 0x2b,
  ENTRY_STACK_BYTES = 4096,
  MAX_TASK_STACK_BYTES = 32 << 10,
};

// Stands for the kernel's way back to user mode. No symbol has this address.
#define UNKNOWN_KERNEL_CODE (1ULL << 63)

static __always_inline bool is_in_cpu_entry_area(__u64 address) {
  return address >> 39 == 0xfffffe0000000000 >> 39;
}

// Of the task's pt_regs. By way of the scratch, since the verifier allows no arithmetic on
// pointers.
static __always_inline __u64 saved_frame(struct scratch* scratch) {
  FRESH(scratch->walk.sp) = (__u64)user_registers(bpf_get_current_task_btf());
  return FRESH(scratch->walk.sp);
}

// The user's register, from a pt_regs that is filled from its end down to `sp`.
static __always_inline __u64 pushed_or(__u64 frame, __u64 sp, int index, __u64 otherwise) {
  __u64 word = otherwise;
  if (sp <= frame + index * 8ULL) bpf_probe_read_kernel(&word, sizeof(word), (__u64*)frame + index);
  return word;
}

// Sets the start of the walk from x86 registers of kernel mode. Its sp is 0 for the two
// instructions in which only a per-CPU variable has it.
__noinline int recover_user_state(__u32 scratch_index, __u64 sp, __u64 cx, __u64 fp) {
  struct scratch* scratch = scratch_at(scratch_index);
  if (!scratch) return 0;
  __u64 frame = saved_frame(scratch);
  // Interrupts and exceptions first save the registers at the top of a stack of the CPU's.
  const __u64 on_entry_stack = ((sp - 1) | (ENTRY_STACK_BYTES - 1)) + 1 - sizeof(struct registers);
  __u64 user_sp = 0;
  if (!is_kernel_address(sp)) {  // Just after syscall, or before sysret. cx is the way back.
    user_sp = sp;
    sp = ~0ULL;
  } else if (is_in_cpu_entry_area(sp) && sp <= on_entry_stack + REG_IP * 8ULL &&
             (__u16)pushed_or(on_entry_stack, sp, REG_SS, 0) == USER_SS) {
    frame = on_entry_stack;
  } else if (sp - frame > sizeof(struct registers)) {
    sp = 0;  // All are saved.
  }
  scratch->walk.pc = pushed_or(frame, sp, REG_IP, cx);
  scratch->walk.sp = pushed_or(frame, sp, REG_SP, user_sp);
  scratch->walk.fp = pushed_or(frame, sp, REG_FP, fp);
  return 0;
}

// An NMI from user mode is handled on the task's stack, and one from the kernel on another.
static __always_inline bool interrupted_user_mode(void* context, struct scratch* scratch) {
  return saved_frame(scratch) - (__u64)overflow_of(context).data < MAX_TASK_STACK_BYTES;
}

// Sets the start of the walk. False if the task's saved registers are sure to be the present ones.
static __always_inline bool find_unsaved_state(void* context, struct scratch* scratch,
                                               __u32 scratch_index) {
  const volatile struct registers* regs = context;
  const __u64 ip = regs->words[REG_IP];
  if (!IS_X86 || !settings.is_hardware) return false;
  if (settings.precise ? interrupted_user_mode(context, scratch) : !is_kernel_address(ip))
    return false;
  if (settings.has_record_registers && !is_kernel_address(ip)) {
    // Nothing tells how far the task has since got into the kernel.
    scratch->walk.pc = ip;
    scratch->walk.sp = 0;
  } else {
    recover_user_state(scratch_index, regs->words[REG_SP], regs->words[REG_CX],
                       regs->words[REG_FP]);
  }
  return true;
}

// A counter of one mode has overflowed in that mode, wherever its interrupt came. The registers are
// those of the other. Only a virtual machine's samples always arrive in the kernel.
static __always_inline void undo_skid(void* context, struct scratch* scratch, __u32 scratch_index) {
  struct query_frame* frame = &scratch->frame;
  if (!(frame->inputs[INPUT_KERNEL] ? settings.skip_kernel : settings.skip_user)) return;
  struct task_struct* task = bpf_get_current_task_btf();
  if (task->flags & (PF_VCPU | PF_KTHREAD)) return;
  frame->missing |= INPUT_BIT(INPUT_REGISTERS) | INPUT_BIT(INPUT_VECTORS);
  frame->inputs[INPUT_KERNEL] = settings.skip_user;
  if (settings.skip_user) {
    frame->inputs[INPUT_IP] = UNKNOWN_KERNEL_CODE;
    frame->missing |= INPUT_BIT(INPUT_IP);
  } else if (find_unsaved_state(context, scratch, scratch_index)) {
    frame->inputs[INPUT_IP] = scratch->walk.pc;
  } else {
    frame->inputs[INPUT_IP] = user_registers(task)->words[REG_IP];
  }
}
