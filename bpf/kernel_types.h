// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The few kernel fields that the programs read. libbpf finds their offsets at load time.
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define RELOCATED __attribute__((preserve_access_index))

struct ns_common {
  unsigned int inum;
} RELOCATED;

struct pid_namespace {
  struct ns_common ns;
} RELOCATED;

struct upid {
  int nr;
  struct pid_namespace* ns;
} RELOCATED;

struct pid {
  unsigned int level;
  struct upid numbers[1];
} RELOCATED;

struct timespec64 {
  __s64 tv_sec;
  long tv_nsec;
} RELOCATED;

struct super_block {
  __u32 s_dev;
} RELOCATED;

// The change time has had three names.
struct inode {
  struct super_block* i_sb;
  __u64 i_ino;
  __s64 i_size;
  __s64 i_ctime_sec;
  __u32 i_ctime_nsec;
  struct timespec64 __i_ctime;
  struct timespec64 i_ctime;
} RELOCATED;

struct file {
  struct inode* f_inode;
} RELOCATED;

struct vm_area_struct {
  unsigned long vm_start;
  unsigned long vm_end;
  struct mm_struct* vm_mm;
  unsigned long vm_flags;
  const void* vm_ops;
  unsigned long vm_pgoff;
  struct file* vm_file;
  void* vm_private_data;
} RELOCATED;

enum { VM_EXEC = 4 };

struct maple_tree {
  void* ma_root;
} RELOCATED;

struct mm_struct {
  struct maple_tree mm_mt;
  unsigned long exec_vm;
  unsigned long start_code;
  unsigned long end_code;
  unsigned long start_brk;
  unsigned long brk;
  unsigned long start_stack;
} RELOCATED;

// Each architecture has one of these fields.
struct thread_struct {
  unsigned long fsbase;
  struct {
    unsigned long tp_value;
  } RELOCATED uw;
} RELOCATED;

struct kernfs_node {
  __u64 id;
} RELOCATED;

struct cgroup_subsys_state {
  struct cgroup* cgroup;
  struct cgroup_subsys_state* parent;
} RELOCATED;

struct cgroup {
  struct cgroup_subsys_state self;
  struct kernfs_node* kn;
} RELOCATED;

struct css_set {
  struct cgroup* dfl_cgrp;
} RELOCATED;

struct cred {
  struct {
    __u32 val;
  } RELOCATED uid;
} RELOCATED;

struct thread_info {
  __u32 cpu;
  __u32 status;  // x86's.
} RELOCATED;

struct task_struct {
  struct thread_info thread_info;
  const struct cred* cred;
  int pid;
  int tgid;
  unsigned int flags;
  char comm[16];
  __u64 start_time;
  __u64 self_exec_id;
  struct mm_struct* mm;
  struct task_struct* group_leader;
  struct pid* thread_pid;
  struct css_set* cgroups;
  struct thread_struct thread;
} RELOCATED;

enum { PF_VCPU = 1, PF_KTHREAD = 0x00200000 };

union perf_sample_weight {
  __u64 full;
} RELOCATED;

union perf_mem_data_src {
  __u64 val;
} RELOCATED;

struct perf_callchain_entry {
  __u64 nr;
  __u64 ip[2];
};

struct perf_sample_data {
  __u64 sample_flags;
  __u64 ip;
  __u64 addr;
  __u64 phys_addr;
  __u64 data_page_size;
  __u64 txn;
  union perf_sample_weight weight;
  union perf_mem_data_src data_src;
  struct perf_callchain_entry* callchain;
} RELOCATED;

struct hw_perf_event {
  __u64 interrupts;
} RELOCATED;

struct perf_event {
  struct hw_perf_event hw;
} RELOCATED;

// What a perf_event program's context really points to. The same on every kernel.
struct overflow {
  void* regs;
  struct perf_sample_data* data;
  struct perf_event* event;
};

// Hides a value from the compiler, which would otherwise drop a mask that the verifier needs or
// turn arithmetic into branches.
#define OPAQUE(variable) asm volatile("" : "+r"(variable))
#define FRESH(place) (*(volatile typeof(place)*)&(place))

// For choosing without a branch: the verifier then has one path to follow, and the CPU none to
// guess.
static __always_inline __u64 all_ones_unless_zero(__u64 value) {
  __s64 sign = value | -value;
  OPAQUE(sign);
  return sign >> 63;
}

// Other CPUs see the stores before it ahead of those after it.
static __always_inline void store_barrier(void) {
#ifndef __TARGET_ARCH_x86
  // BPF has no fence, but an exchange is fully ordered.
  __u64 word = 0;
  __sync_lock_test_and_set(&word, 0);
#endif
  barrier();
}
