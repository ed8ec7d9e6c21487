// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What a program maps from /dev/scripted_pmu, fills, and starts with an ioctl.
#pragma once

#include <linux/ioctl.h>
#include <linux/types.h>

#define SCRIPT_PLAY _IO('S', 1)

enum script_op { SCRIPT_LOAD, SCRIPT_STORE, SCRIPT_OTHER };

// Fields that the driver leaves unflagged and poisoned when a record lacks them.
enum {
  SCRIPT_HAS_ADDR = 1 << 0,
  SCRIPT_HAS_PHYS_ADDR = 1 << 1,
  SCRIPT_HAS_LATENCY = 1 << 2,
  SCRIPT_HAS_DATA_SRC = 1 << 3,
  SCRIPT_HAS_XMM = 1 << 4,
};

enum { SCRIPT_REGISTERS = 15, SCRIPT_XMM_WORDS = 32 };

struct script_record {
  __u64 op;
  __u64 has;
  __u64 times;
  __u64 inexact;
  __u64 in_kernel;  // The interrupt arrives in the timer's handler, and not in the task.
  __u64 ip;
  __u64 addr;
  __u64 phys_addr;
  __u64 latency;
  __u64 insn_latency;
  __u64 retire_latency;
  __u64 data_src;
  __u64 txn;
  __u64 registers[SCRIPT_REGISTERS];  // The start of x86's pt_regs, r15 to di.
  __u64 xmm[SCRIPT_XMM_WORDS];
};

struct script {
  __u64 size;
  __u64 rounds;  // How often the whole script plays.
  __u64 burst;   // Records per timer tick.
  // Written by the driver.
  __u64 done;
  __u64 played;
  __u64 overflows;  // Handed to the overflow path, and so to BPF.
  __u64 bypassed;   // Written straight to the perf ring, as large PEBS does.
  struct script_record records[];
};
