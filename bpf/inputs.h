// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Loads what a query reads, and runs its code.
#pragma once

#include "arch.h"
#include "sample_data.h"
#include "tasks.h"

// The first is a software event whose query reads no registers, vectors or sample data. Leaving
// their code out saves the verifier's time, which it spends on dead code too.
enum hook { HOOK_PLAIN_OVERFLOW, HOOK_OVERFLOW, HOOK_TRACEPOINT, HOOK_UPROBE };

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
  if (hook == HOOK_TRACEPOINT || settings.has_no_registers) {
    // Such an event saves no registers. Those of the task's entry into the kernel stand in.
    struct task_struct* task = bpf_get_current_task_btf();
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
      IS_X86 && hook == HOOK_TRACEPOINT && (__u16)frame->registers[REG_CS] == CS_32_BIT;
#pragma unroll
  for (int i = 0; i < MAX_ARGUMENTS; ++i) {
    frame->registers[MAX_REGISTERS + i] = is_i386
                                              ? (__u32)frame->registers[i386_registers[i]]
                                              : frame->registers[settings.argument_registers[i]];
  }
}

// INPUT_IP, INPUT_KERNEL and INPUT_PERIOD are always loaded, and names have a step of their own.
static __always_inline void load_inputs(void* context, enum hook hook, struct query_frame* frame,
                                        __u64 wanted) {
  __u64* inputs = frame->inputs;
  if (wanted & (INPUT_BIT(INPUT_PID) | INPUT_BIT(INPUT_TID) | INPUT_BIT(INPUT_COMM_LOW))) {
    struct task_struct* task = bpf_get_current_task_btf();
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
  if (wanted & INPUT_BIT(INPUT_UID)) inputs[INPUT_UID] = (__u32)bpf_get_current_uid_gid();
  if (wanted & INPUT_BIT(INPUT_CPU)) inputs[INPUT_CPU] = bpf_get_smp_processor_id();
  if (wanted & INPUT_BIT(INPUT_CGROUP)) inputs[INPUT_CGROUP] = bpf_get_current_cgroup_id();
  if (hook == HOOK_PLAIN_OVERFLOW) return;
  if (wanted & INPUT_BIT(INPUT_REGISTERS)) {
    load_registers(context, hook, frame);
    if (settings.reads_arguments) load_arguments(hook, frame);
  }
  if (hook != HOOK_OVERFLOW) return;
  if (wanted & DATA_INPUTS) load_sample_data(context, frame, wanted);
  if (wanted & INPUT_BIT(INPUT_EXACT)) {
    const volatile struct registers* regs = context;
    inputs[INPUT_EXACT] = settings.ip_from_data | ((regs->words[REG_FLAGS] >> EXACT_FLAG_BIT) & 1);
  }
}
