// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The memory in which each CPU adds up what its counters counted for whom.
#pragma once

#include <linux/types.h>

enum { MAX_COUNTERS = 128, INDEX_WORDS_PER_SLOT = 4 };

struct count_settings {
  __u64 scope_cgroup;   // Its ID, or 0.
  __u32 pid_namespace;  // Its inode number, or 0 for the initial one.
  __u32 counters;
  __u32 slots;  // In each table; a power of two.
  // Some releases of Linux 6.12 have lost the helper that reads a counter with its times. There
  // each group has a clock, which runs only while it does, and whose index is this plus the
  // counter's. Each CPU has one that runs while it is online, at twice this plus its number.
  __u32 first_clock;
  __u8 check_member;
  // What tells owners apart.
  __u8 by_idle;
  __u8 by_cgroup;
  __u8 by_pid;
  __u8 by_tid;
  __u8 by_comm;
  __u8 by_process_name;
};

enum owner_kind { OWNER_UNKNOWN, OWNER_OUT_OF_SCOPE, OWNER_TASK, OWNER_IDLE };

// Whom a CPU's counts belong to. What the query does not ask for is 0.
struct count_owner {
  __u64 kind;
  __u64 cgroup;
  __u32 pid;
  __u32 tid;
  __u64 name[2];
};

// As struct bpf_perf_event_value.
struct count_value {
  __u64 count;
  __u64 enabled_ns;
  __u64 running_ns;
};

// Two tables follow. BPF fills one while userspace empties the other.
struct cpu_counts {
  __u32 busy;
  __u32 missed_switch;
  __u32 filled_table;
  __u32 used_slots[2];
  __u32 thread;              // The one that the last switch was to.
  struct count_owner owner;  // Since the last reading.
  struct count_value last[MAX_COUNTERS];
};

// A table has an index of slot numbers, by the hash of their owners, and then the slots. A slot is
// an owner and a value for each counter. Slot 0 has what no other has room for.
static inline __u64 count_index_bytes(__u64 slots) {
  return slots * INDEX_WORDS_PER_SLOT * sizeof(__u16);
}
static inline __u64 count_slot_bytes(__u64 counters) {
  return sizeof(struct count_owner) + (counters * sizeof(struct count_value));
}
static inline __u64 count_table_bytes(__u64 slots, __u64 counters) {
  return count_index_bytes(slots) + (slots * count_slot_bytes(counters));
}

enum flush_result { FLUSH_BUSY, FLUSH_DONE };
