// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Loads what a query reads, and runs its code.
#pragma once

#include "arch.h"
#include "sample_data.h"
#include "tasks.h"

enum hook {
  // A software event whose query reads no registers, vectors, texts or sample data. Leaving their
  // code out saves the verifier's time, which it spends on dead code too.
  HOOK_PLAIN_OVERFLOW,
  HOOK_OVERFLOW,
  HOOK_UPROBE,
  HOOK_RETURN,  // A uprobe at the end of a call. Its source has kept the arguments.
  // From here on, the registers are those of the task's entry into the kernel.
  HOOK_TRACEPOINT,
  HOOK_TASK,        // There is no context.
  HOOK_OTHER_TASK,  // The context is a task that is not running. Its memory is out of reach.
};

static __always_inline struct task_struct* task_of(void* context, enum hook hook) {
  return hook == HOOK_OTHER_TASK ? context : bpf_get_current_task_btf();
}

static __always_inline __u64 cgroup_id_of(void* context, enum hook hook) {
  return hook == HOOK_OTHER_TASK ? task_of(context, hook)->cgroups->dfl_cgrp->kn->id
                                 : bpf_get_current_cgroup_id();
}

// Kernel threads, kernel-made workers, and tasks amid exec or exit have none.
static __always_inline bool has_user_side(struct task_struct* task, __u64 pc) {
  return !(task->flags & PF_KTHREAD) && task->mm->start_code && pc;
}

// Userspace replaces the middle instruction with a jump to the query's code and back.
#define RUN_QUERY(splice, frame)                                  \
  ({                                                              \
    __u64 result;                                                 \
    asm volatile("r1 = %1; r0 = %2; %0 = r0"                      \
                 : "=r"(result)                                   \
                 : "r"(frame), "i"(splice)                        \
                 : "r0", "r1", "r2", "r3", "r4", "r5", "memory"); \
    result;                                                       \
  })

enum {
  EXACT_FLAG_BIT = 3,  // PERF_EFLAGS_EXACT
  COPIED_REGISTERS = (int)REGISTER_WORDS < MAX_REGISTERS ? REGISTER_WORDS : MAX_REGISTERS,
};

static __always_inline void load_registers(void* context, enum hook hook,
                                           struct query_frame* frame) {
  if (hook >= HOOK_TRACEPOINT || settings.has_no_registers) {
    // Such an event saves no registers. Those of the task's entry into the kernel stand in.
    struct task_struct* task = task_of(context, hook);
    bpf_probe_read_kernel(frame->registers, COPIED_REGISTERS * 8, user_registers(task));
    if (!task->mm || task->flags & PF_KTHREAD) frame->missing |= INPUT_BIT(INPUT_REGISTERS);
    return;
  }
  const volatile struct registers* regs = context;
#pragma unroll
  for (int i = 0; i < COPIED_REGISTERS; ++i) frame->registers[i] = regs->words[i];
}

static __always_inline void load_arguments(enum hook hook, struct query_frame* frame) {
  enum { REG_CS = 17, CS_32_BIT = 0x23 };
  const __u8 i386_registers[MAX_ARGUMENTS] = {REG_BX, 11, 12, 13, 14, REG_FP};  // bx cx dx si di bp
  const bool is_i386 =
      IS_X86 && hook >= HOOK_TRACEPOINT && (__u16)frame->registers[REG_CS] == CS_32_BIT;
#pragma unroll
  for (int i = 0; i < MAX_ARGUMENTS; ++i) {
    frame->registers[MAX_REGISTERS + i] = is_i386
                                              ? (__u32)frame->registers[i386_registers[i]]
                                              : frame->registers[settings.argument_registers[i]];
  }
  // The result of a system call has taken the place of its first argument.
  enum { REG_FIRST_ARGUMENT = 34 };
  if (!IS_X86 && hook == HOOK_TASK) {
    bpf_probe_read_kernel(
        &frame->registers[MAX_REGISTERS], 8,
        (const __u64*)user_registers(bpf_get_current_task_btf()) + REG_FIRST_ARGUMENT);
  }
}

// INPUT_IP, INPUT_KERNEL and INPUT_PERIOD are always loaded, and names have a step of their own.
static __always_inline void load_inputs(void* context, enum hook hook, struct query_frame* frame,
                                        __u64 wanted) {
  __u64* inputs = frame->inputs;
  if (wanted & (INPUT_BIT(INPUT_PID) | INPUT_BIT(INPUT_TID) | INPUT_BIT(INPUT_COMM_LOW))) {
    struct task_struct* task = task_of(context, hook);
    if (wanted & INPUT_BIT(INPUT_PID)) inputs[INPUT_PID] = process_id(task);
    if (wanted & INPUT_BIT(INPUT_TID)) inputs[INPUT_TID] = thread_id(task);
    if (settings.pid_namespace && task->pid && !thread_id(task)) {
      frame->missing |= INPUT_BIT(INPUT_PID) | INPUT_BIT(INPUT_TID);
    }
    if (wanted & INPUT_BIT(INPUT_COMM_LOW)) {
      const __u64* comm = (const __u64*)task->comm;
      inputs[INPUT_COMM_LOW] = comm[0];
      inputs[INPUT_COMM_HIGH] = comm[1];
    }
  }
  if (wanted & INPUT_BIT(INPUT_UID)) inputs[INPUT_UID] = task_of(context, hook)->cred->uid.val;
  if (wanted & INPUT_BIT(INPUT_CPU)) inputs[INPUT_CPU] = task_of(context, hook)->thread_info.cpu;
  if (wanted & INPUT_BIT(INPUT_CGROUP)) inputs[INPUT_CGROUP] = cgroup_id_of(context, hook);
  if (hook == HOOK_PLAIN_OVERFLOW) return;
  if (wanted & INPUT_BIT(INPUT_REGISTERS)) {
    load_registers(context, hook, frame);
    if (settings.reads_arguments && hook != HOOK_RETURN) load_arguments(hook, frame);
  }
  if (hook != HOOK_OVERFLOW) return;
  if (wanted & DATA_INPUTS) load_sample_data(context, frame, wanted);
  if (wanted & INPUT_BIT(INPUT_EXACT)) {
    const volatile struct registers* regs = context;
    inputs[INPUT_EXACT] = settings.ip_from_data | ((regs->words[REG_FLAGS] >> EXACT_FLAG_BIT) & 1);
  }
}
