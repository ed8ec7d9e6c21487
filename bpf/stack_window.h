// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A walk reads the user stack through a window, which is copied a page at a time.
#pragma once

#include "mappings.h"
#include "quick_walk.h"

enum step { STEP_ON, STEP_STOP };

static __always_inline enum step stop(struct scratch* scratch, enum walk_end why) {
  scratch->record.walk_end = why;
  return STEP_STOP;
}

static __always_inline __u64 user_word(__u64 address) {
  __u64 word;
  bpf_probe_read_user(&word, sizeof(word), (const void*)address);
  return word;
}

static __always_inline bool copy_window(struct scratch* scratch, __u64 start, __u64 end) {
  __u64 size = end - start;
  OPAQUE(size);
  if (size > WINDOW_BYTES) return false;
  scratch->walk.window_start = start;
  scratch->walk.window_size = size - 7;  // Counts the places where a word can start.
  if (bpf_probe_read_user(&scratch->words[FRAME_WORDS], size, (const void*)start) == 0) return true;
  scratch->walk.window_size = 0;
  return false;
}

// A read that crosses into unmapped memory fails whole. So it ends with the page of `high`, unless
// the scratch's last walk has shown where this stack ends.
static __always_inline bool move_window(struct scratch* scratch, __u64 low, __u64 high) {
  const __u64 start = low & ~63ULL;  // A copy is much faster between equally aligned places.
  const __u64 last_top = scratch->walk.last_top;
  scratch->walk.last_top = 0;
  if (last_top >= high + 8 && copy_window(scratch, start, last_top)) return true;
  __u64 end = ((high + 7) | (STACK_PAGE - 1)) + 1;
  if (scratch->walk.stack_top < end && scratch->walk.stack_top >= high + 8)
    end = scratch->walk.stack_top;
  return copy_window(scratch, start, end);
}
