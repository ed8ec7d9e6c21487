// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Only arrays and rings: they need no locks, so they hold in NMI context, and userspace reaches
// them through mapped memory. A map syscall would silently suppress samples on its CPU.
#pragma once

#include "bpfsamp/caches.h"
#include "bpfsamp/records.h"
#include "kernel_types.h"

const volatile struct settings settings;

// Userspace sets the sizes.
#define MAPPED_ARRAY(name, value_type)      \
  struct {                                  \
    __uint(type, BPF_MAP_TYPE_ARRAY);       \
    __uint(map_flags, BPF_F_MMAPABLE);      \
    __uint(max_entries, 1);                 \
    __uint(key_size, sizeof(__u32));        \
    __uint(value_size, sizeof(value_type)); \
  } name SEC(".maps")

// Userspace makes these, so the type of the inner maps here means nothing.
#define ARRAY_OF_MAPS(name)                   \
  struct {                                    \
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); \
    __uint(max_entries, 1);                   \
    __uint(key_size, sizeof(__u32));          \
    __array(                                  \
        values, struct {                      \
          __uint(type, BPF_MAP_TYPE_RINGBUF); \
          __uint(max_entries, 65536);         \
        });                                   \
  } name SEC(".maps")

// Each event has its own.
ARRAY_OF_MAPS(scratches);  // By CPU, an array of them.

// The events of a query share these.
MAPPED_ARRAY(query_state, struct query_state);
MAPPED_ARRAY(members, __u64);  // A bit for each process ID.
ARRAY_OF_MAPS(rings);

// All queries share these.
MAPPED_ARRAY(code_caches, struct code_caches);
ARRAY_OF_MAPS(rule_segments);

struct {
  __uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
} scope_cgroup SEC(".maps");

static __always_inline void* element(void* map, __u32 index) {
  return bpf_map_lookup_elem(map, &index);
}

static __always_inline void* inner_element(void* maps, __u32 map_index, __u32 index) {
  void* map = element(maps, map_index);
  return map ? element(map, index) : NULL;
}

static __always_inline struct scratch* scratch_at(__u32 index) {
  return inner_element(&scratches, index / MAX_SCRATCHES, index % MAX_SCRATCHES);
}

// The whole word with that tag, or 0.
static __always_inline __u64 cached_word(const struct cache_set* set, __u64 tag, int value_bits) {
  __u64 found = 0;
#pragma unroll
  for (int way = 0; way < CACHE_WAYS; ++way) {
    const __u64 word = FRESH(set->ways[way]);
    found |= word & ~all_ones_unless_zero(word >> value_bits ^ tag);
  }
  return found;
}
