// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Where each architecture's user_pt_regs keeps what a stack walk needs.
#pragma once

#include "kernel_types.h"

#if defined(__TARGET_ARCH_x86)
enum { REGISTER_WORDS = 21, REG_IP = 16, REG_SP = 19, REG_FP = 4, REG_FLAGS = 18 };
enum { IS_X86 = 1, REG_BX = 5 };
enum { HAS_LINK_REGISTER = 0, REG_LINK = 0, RED_ZONE = 128, HAS_BACK_CHAIN = 0 };
#define RETURN_ADDRESS_MASK (~0ULL)
#elif defined(__TARGET_ARCH_arm64)
enum { REGISTER_WORDS = 34, REG_IP = 32, REG_SP = 31, REG_FP = 29, REG_FLAGS = 33 };
enum { IS_X86 = 0, REG_BX = 0 };
enum { HAS_LINK_REGISTER = 1, REG_LINK = 30, RED_ZONE = 0, HAS_BACK_CHAIN = 0 };
// Return addresses may be signed in their upper bits.
#define RETURN_ADDRESS_MASK ((1ULL << 48) - 1)
#elif defined(__TARGET_ARCH_powerpc)
enum { REGISTER_WORDS = 44, REG_IP = 32, REG_SP = 1, REG_FP = 31, REG_FLAGS = 33 };
enum { IS_X86 = 0, REG_BX = 0 };
enum { HAS_LINK_REGISTER = 1, REG_LINK = 36, RED_ZONE = 288 };
enum { HAS_BACK_CHAIN = 1 };  // Every frame begins with its caller's sp.
#define RETURN_ADDRESS_MASK (~0ULL)
#endif

// Plain words, since a context may only be read 8 bytes at a time.
struct registers {
  __u64 words[REGISTER_WORDS];
};

// The context of a perf_event program, as the verifier presents it.
struct overflow_context {
  struct registers regs;
  __u64 sample_period;
};

static __always_inline bool is_kernel_address(__u64 address) { return address >> 63; }

// The low bytes of a word as a number.
static __always_inline __u64 extend(__u64 word, __u64 bytes, bool is_signed) {
  const __u64 unused = (64 - (bytes * 8)) & 63;
  return is_signed ? (__u64)((__s64)(word << unused) >> unused) : word << unused >> unused;
}

// The task's user state: at the interrupt, or at its entry into the kernel.
static __always_inline const struct registers* user_registers(struct task_struct* task) {
  return (const struct registers*)bpf_task_pt_regs(task);
}

static __always_inline __u64 user_ip(struct task_struct* task) {
  return user_registers(task)->words[REG_IP];
}

static __always_inline __u64 thread_pointer(struct task_struct* task) {
#if defined(__TARGET_ARCH_x86)
  return task->thread.fsbase;
#elif defined(__TARGET_ARCH_arm64)
  return task->thread.uw.tp_value;
#else
  enum { REG_THREAD = 13, THREAD_POINTER_BIAS = 0x7000 };
  return user_registers(task)->words[REG_THREAD] - THREAD_POINTER_BIAS;
#endif
}

// What the present task's thread pointer points to, or 0.
static __always_inline __u64 thread_control_block(struct task_struct* task) {
  const __u64 block = thread_pointer(task);
  if (!IS_X86) return block;
  // It begins with its own address, unlike what Go keeps there.
  __u64 self;
  bpf_probe_read_user(&self, sizeof(self), (const void*)block);
  return self == block ? self : 0;
}
