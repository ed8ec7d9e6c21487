// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A uprobe's program can be preempted, so a CPU has several scratches for it.
#pragma once

#include "hooks.h"

// The index of a scratch of this CPU that is now ours, or -1. A preempted task keeps its scratch.
__noinline int find_free_scratch(__u32 first) {
#pragma nounroll
  for (__u32 i = 0; i < settings.scratches_per_cpu; ++i) {
    const __u32 index = first + i;
    struct scratch* scratch = scratch_at(index);
    if (scratch && __sync_val_compare_and_swap(&scratch->busy, 0, 1) == 0) return index;
  }
  return -1;
}

// Null if the hit is lost.
static __always_inline struct scratch* claim_scratch(__u32* index) {
  const __u32 first = first_scratch();
  *index = find_free_scratch(first);
  struct scratch* scratch = scratch_at(*index);
  if (scratch) return scratch;
  if ((scratch = scratch_at(first))) count_loss(scratch, LOSS_BUSY);
  return NULL;
}

static __always_inline int release_scratch(struct scratch* scratch) {
  FRESH(scratch->busy) = 0;
  return LET_OTHERS_SEE;
}
