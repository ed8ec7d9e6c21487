// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What userspace teaches the kernel through mapped memory. All of it is a cache: on a miss the
// sample goes to userspace, which answers it and fills the entry.
#pragma once

#include "bpfsamp/hash.h"
#include "bpfsamp/unwind_rule.h"

enum {
  RULE_BLOCK_BITS = 15,
  RULES_PER_BLOCK = 24,
  RULE_COUNT = 4096,
  VERDICT_SET_BITS = 13,
  VERDICT_WAYS = 4,
  AREA_COUNTERS = 4096,
  SPACE_MAPPINGS = 64,
  MAX_PIDS = 1 << 22,
};

#define VERDICT_IN_SCOPE (1U << 31)

// The rules of RULE_BLOCK_BYTES of code, in one cache line.
struct rule_block {
  __u64 block;   // The code address divided by RULE_BLOCK_BYTES.
  __u64 starts;  // Bit N: the next rule begins at byte N. Bit 0 is never set.
  __u16 rules[RULES_PER_BLOCK];
};

// A block is at this index or at the index ^ 1.
static inline __u32 rule_block_index(__u64 block) {
  return hash_scatter(block) >> (64 - RULE_BLOCK_BITS);
}

// `subject` is a verdict input, and `low` and `high` the value that was judged.
static inline __u64 verdict_hash(__u64 seed, __u32 subject, __u64 low, __u64 high) {
  return hash_add(hash_add(hash_add(seed + subject, low), high), seed);
}
static inline __u32 verdict_set(__u64 hash) { return hash >> (64 - VERDICT_SET_BITS); }
static inline __u32 verdict_tag(__u64 hash) { return (__u32)hash | 1; }

struct caches {
  struct rule_block blocks[1 << RULE_BLOCK_BITS];
  struct unwind_rule rules[RULE_COUNT];  // Append-only. Rule 0 is RULE_ASK.
  // A tag in the upper half and the verdict in the lower, so that an entry is written at once.
  __u64 verdicts[1 << VERDICT_SET_BITS][VERDICT_WAYS];
  // By process ID: how often it got a new memory area. The kernel writes these.
  __u32 areas[AREA_COUNTERS];
  __u32 held_command;  // Becomes a member at its exec.
};

struct space_mapping {
  __u64 start;  // Ascending; SPACE_NO_MAPPING in unused entries.
  __u64 size;
  __u64 code;
};

#define SPACE_NO_MAPPING (~0ULL >> 1)

// The code mappings of a process, at index pid & space_mask or at that index ^ 1.
struct space {
  __u64 stamp;  // Of the process, its image and the size of its code. 0 while invalid.
  __u32 pid;
  __u32 version;  // Changes before every rewrite.
  struct space_mapping mappings[SPACE_MAPPINGS];
};
