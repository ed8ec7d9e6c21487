// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What userspace teaches the kernel through mapped memory. All of it is a cache: on a miss the
// sample goes to userspace, which answers it and fills the entry. An entry is one word, and all
// that it leads to is written before it and never again, so readers need no barrier.
#pragma once

#include "bpfsamp/hash.h"
#include "bpfsamp/rule_tables.h"
#include "bpfsamp/runtimes/layouts.h"

enum {
  CACHE_WAYS = 4,
  CHUNK_SETS = 8192,
  FILE_SETS = 2048,
  VERDICT_SETS = 8192,
  PROCESS_SLOTS = 16384,
  RUNTIME_FILE_SETS = 512,
  MOVED_CODE_SETS = 512,
  MOVED_CODE_WAYS = 8,
  MAX_PIDS = 1 << 22,
};

// A word has a tag in its upper bits and a value in the lower ones, or is 0.
struct cache_set {
  __u64 ways[CACHE_WAYS];
};

// For caches of 32-bit values by a seeded hash.
enum { HASHED_VALUE_BITS = 32 };
static inline __u64 hashed_tag(__u64 hash) { return (__u32)hash | 1; }
static inline __u32 hashed_set(__u64 hash) { return hash >> 32; }

// What stat() and the memory manager agree on, on every filesystem.
static inline __u64 file_content(__u64 size, __u64 changed_ns) {
  return hash_add(hash_add(0, size), changed_ns);
}

// Stands for one content of one file. The device is in the kernel's own encoding.
static inline __u64 file_identity(__u64 seed, __u32 device, __u64 inode, __u64 content) {
  return hash_add(hash_add(hash_add(hash_add(seed, device), inode), content), seed);
}

// In place of a file ID: the mapping holds generated code.
enum { GENERATED_CODE = 0 };

// By process ID. Processes that share a slot only make each other's caches miss.
struct process_slot {
  __u64 stamp;                 // Of the process, its image and the size of its code.
  __u64 epoch;                 // Grows when an address may have come to hold other code.
  __u64 runtimes[ROLE_COUNT];  // See runtime_word(). Both sides write them.
};

// Adding `to_code` makes a code address of an address in it. That is 0 for generated code.
struct mapping {
  __u64 start;
  __u64 size;
  __u64 to_code;
};

// Anonymous memory that holds a copy of a file's code, as when text is moved to huge pages.
struct moved_code {
  struct mapping mapping;
  __u64 check;  // Tells whose it is, and that it is not half written.
};

static inline __u64 moved_code_check(__u64 image, const struct mapping* mapping) {
  return image + mapping->start * 3 + mapping->size * 5 + mapping->to_code;
}

// All queries share these.
struct code_caches {
  struct cache_set chunks[CHUNK_SETS];  // From a chunk of code to its place in the rule segments.
  struct cache_set files[FILE_SETS];    // From a file's identity to its ID.
  struct process_slot processes[PROCESS_SLOTS];
  struct moved_code moved_code[MOVED_CODE_SETS][MOVED_CODE_WAYS];  // By process ID.
  struct unwind_rule generated_code_rules[2];         // For 64-bit and 32-bit processes.
  struct cache_set runtime_files[RUNTIME_FILE_SETS];  // From a file's ID to an index of these.
  struct runtime runtimes[RUNTIME_SLOTS];
};

#define VERDICT_IN_SCOPE (1U << 31)

// `subject` is a verdict input, and `low` and `high` the value that was judged.
static inline __u64 verdict_hash(__u64 seed, __u32 subject, __u64 low, __u64 high) {
  return hash_add(hash_add(hash_add(seed + subject, low), high), seed);
}

// The events of one query share this.
struct query_state {
  struct cache_set name_verdicts[VERDICT_SETS];
  // Apart, since a sample is lost while the verdict on its cgroup is missing.
  struct cache_set cgroup_verdicts[VERDICT_SETS];
  __u32 evicted_cgroups;
  __u32 held_command;  // Becomes a member at its exec.
  // What has left the rings and waits for an answer, on the scale of one ring's size.
  __u32 backlog;
};
