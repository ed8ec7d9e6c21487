// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Userspace's cached answers to the name tests of a query.
#pragma once

#include "maps.h"

// Stores the verdict in its input. False if it is not cached.
static __always_inline bool load_verdict(struct scratch* scratch, enum input subject, __u64 low,
                                         __u64 high) {
  const struct caches* cache = element(&caches, 0);
  if (!cache) return false;
  const __u64 hash = verdict_hash(settings.seed, subject, low, high);
  const __u64* set = cache->verdicts[verdict_set(hash)];
#pragma unroll
  for (int way = 0; way < VERDICT_WAYS; ++way) {
    const __u64 entry = FRESH(set[way]);
    if (entry >> 32 == verdict_tag(hash)) {
      scratch->frame.inputs[subject] = (__u32)entry;
      return true;
    }
  }
  return false;
}
