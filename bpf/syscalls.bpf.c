// SPDX-License-Identifier: MIT OR GPL-2.0-only
// All system calls through one pair of hooks. A call becomes a sample as it returns. The kernel
// never runs one of these programs twice at a time on a CPU, so the scratch needs no lock. Where it
// lets them be preempted, it skips them meanwhile.
#include "hooks.h"

struct entered_call {
  __u64 start_ns;  // 0 between calls.
  __u64 execs;
  __u32 number;  // The registers lose it in sigreturn and exec.
};

struct {
  __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, int);
  __type(value, struct entered_call);
} entered_calls SEC(".maps");

#if defined(__TARGET_ARCH_x86)
enum { REG_SYSCALL = 15 };
static __always_inline bool is_32_bit_call(struct task_struct* task) {
  enum { TS_COMPAT = 2 };
  return task->thread_info.status & TS_COMPAT;
}
#elif defined(__TARGET_ARCH_arm64)
enum { REG_SYSCALL = 35 };
static __always_inline bool is_32_bit_call(struct task_struct* task) {
  enum { PSR_MODE32 = 0x10 };
  return user_registers(task)->words[REG_FLAGS] & PSR_MODE32;
}
#else
enum { REG_SYSCALL = 0 };
static __always_inline bool is_32_bit_call(struct task_struct* task) {
  return !(user_registers(task)->words[REG_FLAGS] >> 63);
}
#endif

static __always_inline __u32 call_number(struct task_struct* task, __u32 number) {
  return (number < SYSCALL_NUMBERS ? number : SYSCALL_NUMBERS - 1) +
         (is_32_bit_call(task) ? SYSCALL_NUMBERS : 0);
}

static __always_inline bool reads_duration(void) {
  return (settings.early_inputs | settings.late_inputs) & INPUT_BIT(INPUT_DURATION);
}

static __always_inline void lose_skipped_return(void) {
  struct scratch* scratch = scratch_at(first_scratch());
  if (scratch && !scratch->ignores_samples) count_loss(scratch, LOSS_BUSY);
}

SEC("raw_tp/sys_enter")
int on_enter(struct bpf_raw_tracepoint_args* context) {
  if (!may_be_in_scope(NULL, HOOK_TASK)) return 0;
  struct task_struct* task = bpf_get_current_task_btf();
  struct entered_call* call =
      bpf_task_storage_get(&entered_calls, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
  if (!call) return 0;
  if (call->start_ns) lose_skipped_return();
  call->number = call_number(task, context->args[1]);
  call->execs = task->self_exec_id;
  call->start_ns = reads_duration() ? bpf_ktime_get_ns() : 1;
  return 0;
}

SEC("raw_tp/sys_exit")
int on_return(struct bpf_raw_tracepoint_args* context) {
  if (!may_be_in_scope(NULL, HOOK_TASK)) return 0;
  const __u64 now = reads_duration() ? bpf_ktime_get_ns() : 0;
  struct task_struct* task = bpf_get_current_task_btf();
  struct entered_call* call = bpf_task_storage_get(&entered_calls, task, NULL, 0);
  const __u64 result = context->args[1];
  // A new task returns from a call that its parent made.
  if (!call && result == 0 && task->start_time > settings.loaded_ns) return 0;
  const __u32 index = first_scratch();
  struct scratch* scratch = scratch_at(index);
  if (!scratch) return 0;
  const enum admission admission =
      open_sample(NULL, HOOK_TASK, scratch, user_ip(task), settings.every);
  struct query_frame* frame = &scratch->frame;
  frame->inputs[INPUT_RETVAL] = result;
  if (call && call->start_ns) {
    frame->inputs[INPUT_SYSCALL] = call->number;
    frame->inputs[INPUT_DURATION] = now - call->start_ns;
    call->start_ns = 0;
    if (call->execs != task->self_exec_id) frame->missing |= INPUT_BIT(INPUT_REGISTERS);
  } else {
    // It began before we looked, or seccomp answered it.
    __u32 number;
    bpf_probe_read_kernel(&number, sizeof(number),
                          (const __u64*)user_registers(task) + REG_SYSCALL);
    frame->inputs[INPUT_SYSCALL] = call_number(task, number);
    frame->missing |= INPUT_BIT(INPUT_DURATION);
  }
  close_sample(NULL, HOOK_TASK, scratch, index, admission);
  return 0;
}
