// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Most programs spend their time under few stacks. A walk from the same place that would read the
// same words gives the same callers, and those words can be checked all at once, without any rule.
#pragma once

#include "quick_walk.h"
#include "stack_copy.h"
#include "table.h"

#define KNOWS_STACKS (!HAS_LINK_REGISTER && settings.knows_stacks)

static __always_inline __u64 known_stack_tag(const struct scratch* scratch) {
  return hash_add(hash_add(scratch->record.epoch + settings.seed, scratch->walk.first.pc),
                  scratch->walk.first.sp);
}

static __always_inline struct known_stack* known_stack_at(struct scratch* scratch, __u64 tag) {
  OPAQUE(tag);
  return &scratch->known_stacks[(tag >> 32) % KNOWN_STACKS];
}

// 0 if they are not all in the window. Else it also notes where the stack ends.
static __always_inline __u64 hash_known_words(struct scratch* scratch,
                                              const struct known_stack* known) {
  const __u64 base = scratch->walk.first.sp - scratch->walk.window_start;
  const __u64 count = known->count;
  __u64 hash = settings.seed + (scratch->walk.first.fp & -(__u64)known->uses_first_fp);
  __u64 offset = 0;
#pragma nounroll
  for (__u64 i = 0; i < KNOWN_STACK_FRAMES; ++i) {
    __u64 left = count - i;
    OPAQUE(left);
    if (left == 0) break;
    const __u64 slot = known->slots[i];
    offset = base + (slot & ~1ULL);
    hash = hash_add(hash + (window_word(scratch, offset - 8) & -(slot & 1)),
                    window_word(scratch, offset));
  }
  if (base >= WINDOW_BYTES || offset >= scratch->walk.window_size) return 0;
  scratch->walk.last_top = scratch->walk.window_start + offset + 8;
  return hash | 1;
}

// After the innermost frame. True if the rest of the walk is known, and a slot counts it already.
static __always_inline bool recognize_callers(struct scratch* scratch) {
  struct walk_state* walk = &scratch->walk;
  const __u64 inner_hash = scratch->record.hash;
  walk->first = (struct first_caller){walk->pc, walk->sp, walk->fp, inner_hash, .slot = NO_SLOT};
  scratch->record.hash = settings.seed;
  const __u64 tag = known_stack_tag(scratch);
  const struct known_stack* known = known_stack_at(scratch, tag);
  if (known->tag != tag || hash_known_words(scratch, known) != known->check) return false;
  const __u64 hash = slot_hash(&scratch->record, hash_add(known->callers_hash, inner_hash),
                               scratch->record.flags | known->record_flags);
  walk->first.slot = slot_with(scratch, choose_bucket(scratch, hash), hash);
  if (walk->first.slot == NO_SLOT) return false;
  walk->sp = walk->last_top;
  return true;
}

struct learning {
  struct scratch* scratch;
  __u64 pc;
  __u64 sp;  // From the first caller's.
  __u64 fp;
  __u64 fp_frame;  // The frame that fp was restored from, counting from 1, or 0.
  __u64 is_whole;
};

// Tests a copy and uses it at once, as move_into_window does.
static __always_inline __u16* slot_of_frame(struct known_stack* known, __u64 frame) {
  OPAQUE(frame);
  if (frame >= KNOWN_STACK_FRAMES) return NULL;
  __u16* slot = &known->slots[frame];
  OPAQUE(slot);
  return slot;
}

static long learn_frame(__u32 frame, struct learning* at) {
  struct scratch* scratch = at->scratch;
  struct known_stack* known = known_stack_at(scratch, known_stack_tag(scratch));
  const struct call_site* site = find_call_site(scratch, at->pc);
  if (!site) return STEP_STOP;
  at->is_whole = site->kind == SITE_ROOT;
  __u16* own_slot = slot_of_frame(known, frame);
  if (at->is_whole || !own_slot) return STEP_STOP;

  const __u64 first_sp = scratch->walk.first.sp;
  __u64 base = at->sp;
  if (site->kind == SITE_BY_FP) {
    base = at->fp - first_sp;
    __u16* source = slot_of_frame(known, at->fp_frame - 1);
    if (source) {
      *source |= 1;
    } else if (at->fp_frame == 0) {
      known->uses_first_fp = true;
    } else {
      return STEP_STOP;
    }
  }
  const __u64 slot = base + site->to_return;
  const __u64 origin = first_sp - scratch->walk.window_start;
  if (base < at->sp || slot >= WINDOW_BYTES || slot % 8 ||
      origin + slot >= scratch->walk.window_size)
    return STEP_STOP;
  *own_slot = slot;
  known->count = frame + 1;
  if (site->saves_fp) {
    at->fp = window_word(scratch, origin + base + site->to_fp);
    at->fp_frame = site->to_fp + 8 == site->to_return ? frame + 1 : ~0ULL;
  }
  at->pc = window_word(scratch, origin + slot) - 1;
  at->sp = base + site->to_cfa;
  return STEP_ON;
}

// After a whole walk. It goes over it again, which is slow, and so is done seldom.
__noinline int learn_callers(__u32 scratch_index) {
  if (!KNOWS_STACKS) return 0;  // Older verifiers check it even if nothing calls it.
  struct scratch* scratch = scratch_at(scratch_index);
  if (!scratch) return 0;
  const struct first_caller* first = &scratch->walk.first;
  const __u64 tag = known_stack_tag(scratch);
  struct known_stack* known = known_stack_at(scratch, tag);
  known->tag = ~tag;  // Taken, in case this stack cannot be learned.
  known->count = 0;
  known->uses_first_fp = false;
  if (first->sp - scratch->walk.window_start >= WINDOW_BYTES) return 0;
  struct learning at = {.scratch = scratch, .pc = first->pc, .fp = first->fp};
  bpf_loop(KNOWN_STACK_FRAMES + 1, learn_frame, &at, 0);
  if (!at.is_whole || !FRESH(known->count)) return 0;
  known->check = hash_known_words(scratch, known);
  known->callers_hash = first->callers_hash;
  known->record_flags = scratch->record.flags & RECORD_UNLOCATED;
  if (known->check) known->tag = tag;
  return 0;
}
