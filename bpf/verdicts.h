// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Userspace's cached answers to the name tests of a query.
#pragma once

#include "maps.h"

// In the low half of the word. 0 if it is not cached.
static __always_inline __u64 cached_verdict(enum input subject, __u64 low, __u64 high) {
  const struct query_state* query = element(&query_state, 0);
  if (!query) return 0;
  const __u64 hash = verdict_hash(settings.seed, subject, low, high);
  const struct cache_set* sets =
      subject == INPUT_CGROUP_VERDICT ? query->cgroup_verdicts : query->name_verdicts;
  return cached_word(&sets[hashed_set(hash) % VERDICT_SETS], hashed_tag(hash), HASHED_VALUE_BITS);
}

// Stores the verdict in its input. False if it is not cached.
static __always_inline bool load_verdict(struct scratch* scratch, enum input subject, __u64 low,
                                         __u64 high) {
  const __u64 word = cached_verdict(subject, low, high);
  scratch->frame.inputs[subject] = (__u32)word;
  return word != 0;
}
