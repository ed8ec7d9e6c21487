// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The settings and maps of the sampling programs.
#pragma once

#include "arrays.h"
#include "bpfsamp/caches.h"
#include "bpfsamp/records.h"

const volatile struct settings settings;

#ifdef ONLY_NATIVE
#define HAS_SCRIPTS false
#else
#define HAS_SCRIPTS settings.script_frames
#endif

// Each event has its own.
ARRAY_OF_MAPS(scratches);  // By CPU, an array of them.

// The events of a query share these.
MAPPED_ARRAY(query_state, struct query_state);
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

static __always_inline struct scratch* scratch_at(__u32 index) {
  return inner_element(&scratches, index / MAX_SCRATCHES, index % MAX_SCRATCHES);
}

// As a number. It goes by way of memory, since the verifier allows no arithmetic on most pointers.
static __always_inline __u64 address_of(struct query_frame* frame, const void* pointer) {
  FRESH(frame->spare) = (__u64)pointer;
  return FRESH(frame->spare);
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
