// SPDX-License-Identifier: MIT OR GPL-2.0-only
// From a run-time address to a code address, through the mappings that userspace published.
#pragma once

#include "bpfsamp/code_address.h"
#include "tasks.h"

#define NO_SPACE (~0U)

// Changes with the process, at every exec, and whenever code is mapped or unmapped.
static __always_inline __u64 space_stamp(struct task_struct* task) {
  const __u64 image = hash_add(task->group_leader->start_time, task->self_exec_id);
  return hash_add(image, task->mm->exec_vm) | 1;
}

static __always_inline struct space* space_of(__u32 pid, __u32* index) {
  *index = pid & settings.space_mask;
  struct space* space = element(&spaces, *index);
  if (space && space->pid == pid) return space;
  *index ^= 1;
  space = element(&spaces, *index);
  return space && space->pid == pid ? space : NULL;
}

static __always_inline void enter_space(struct scratch* scratch, struct task_struct* task) {
  scratch->record.pid = process_id(task);
  scratch->record.stamp = space_stamp(task);
  scratch->walk.mapping_size = 0;
  scratch->walk.space = NO_SPACE;
  __u32 index;
  const struct space* space = space_of(scratch->record.pid, &index);
  if (!space) return;
  scratch->walk.space_version = FRESH(space->version);
  if (FRESH(space->stamp) == scratch->record.stamp) scratch->walk.space = index;
}

// Makes the mapping that holds `address` the current one. False if none is known.
static __always_inline bool find_mapping(struct walk_state* walk, __u64 address) {
  if (address - walk->mapping_start < walk->mapping_size) return true;
  const struct space* space = element(&spaces, walk->space);
  if (!space) return false;
  // A bisection without branches: neither the CPU nor the verifier has paths to guess.
  __u64 index = 0;
#pragma unroll
  for (__u64 step = SPACE_MAPPINGS / 2; step > 0; step /= 2) {
    __s64 at_or_below = (__s64)(space->mappings[index + step].start - address - 1) >> 63;
    OPAQUE(at_or_below);
    __u64 advance = at_or_below & step;
    OPAQUE(advance);  // Else the sum becomes an OR, whose bounds the verifier of 6.1 forgets.
    index += advance;
  }
  const struct space_mapping* mapping = &space->mappings[index];
  const __u64 start = FRESH(mapping->start);
  const __u64 size = FRESH(mapping->size);
  const __u64 code = FRESH(mapping->code);
  if (address - start >= size || FRESH(space->version) != walk->space_version) return false;
  walk->mapping_start = start;
  walk->mapping_size = size;
  walk->mapping_code = code;
  return true;
}

static __always_inline __u64 locate(struct scratch* scratch, __u64 address) {
  if (code_is_kernel(address)) return address;
  if (find_mapping(&scratch->walk, address)) {
    return address - scratch->walk.mapping_start + scratch->walk.mapping_code;
  }
  scratch->record.flags |= RECORD_UNLOCATED;
  return address;
}

// Run-time addresses mean the same for as long as this value does.
static __always_inline __u64 address_epoch(const struct record* record) {
  const struct caches* cache = element(&caches, 0);
  const __u64 areas = cache ? cache->areas[record->pid % AREA_COUNTERS] : 0;
  return hash_add(record->stamp, areas << 32 | record->pid);
}

// After dlclose, a dlopen can bring the stamp back to its old value with other code in place.
// It first asks for a new area, and at that moment the stamp still differs.
static __always_inline void notice_new_area(struct task_struct* task) {
  const __u32 pid = process_id(task);
  struct caches* cache = element(&caches, 0);
  if (cache) __sync_fetch_and_add(&cache->areas[pid % AREA_COUNTERS], 1);
  __u32 index;
  struct space* space = space_of(pid, &index);
  if (space && space->stamp != space_stamp(task)) space->stamp = 0;
}
