// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Walks the user stack with cached rules, over a window that is copied a page at a time.
#pragma once

#include "arch.h"
#include "quick_walk.h"
#include "ring.h"
#include "spaces.h"
#include "stack_copy.h"

enum {
  RESTART_BYTES = 4096,
};

static __always_inline __u64 population(__u64 bits) {
  bits -= (bits >> 1) & 0x5555555555555555;
  bits = (bits & 0x3333333333333333) + ((bits >> 2) & 0x3333333333333333);
  return (((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101) >> 56;
}

// RULE_ASK if it is not cached.
static __always_inline const struct unwind_rule* cached_rule(const struct caches* cache,
                                                             __u64 code) {
  const __u64 block = code / RULE_BLOCK_BYTES;
  __u64 index = rule_block_index(block);
  // Picks the other way without a branch.
  index ^= all_ones_unless_zero(cache->blocks[index].block ^ block) & 1;
  OPAQUE(index);
  const struct rule_block* entry = &cache->blocks[index % (1 << RULE_BLOCK_BITS)];
  __u64 row = population(FRESH(entry->starts) << (~code % RULE_BLOCK_BYTES));
  OPAQUE(row);
  __u64 rule = FRESH(entry->rules[row % 32]);
  // Last, since userspace clears the tag before it rewrites an entry.
  rule &= ~all_ones_unless_zero(FRESH(entry->block) ^ block);
  OPAQUE(rule);
  return &cache->rules[rule % RULE_COUNT];
}

static __always_inline enum step stop(struct scratch* scratch, enum walk_end why) {
  scratch->record.walk_end = why;
  return STEP_STOP;
}

static __always_inline enum step ask(struct scratch* scratch) {
  scratch->walk.ask = true;
  return STEP_STOP;
}

static __always_inline enum step stop_at(struct scratch* scratch, __u64 frame, enum walk_end why) {
  push_frame(scratch, frame);
  return stop(scratch, why);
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

// One frame by any rule, with whatever lookups and copies it takes.
static __always_inline enum step general_step(struct scratch* scratch, const struct caches* cache,
                                              bool is_caller) {
  struct walk_state* walk = &scratch->walk;
  struct unwind_rule rule = {.cfa_offset = 16, .return_slot = -8, .fp_slot = -16, RULE_GUESS};
  if (HAS_BACK_CHAIN) rule = (struct unwind_rule){.return_slot = 16, SLOT_UNSAVED, RULE_STORED};
  __u64 frame = walk->pc;
  if (!walk->blind) {
    if (!find_mapping(walk, walk->pc)) return ask(scratch);
    frame += walk->mapping_code - walk->mapping_start;
    const struct unwind_rule* cached = cached_rule(cache, frame);
    if (cached->kind == RULE_ASK) return ask(scratch);
    rule = *cached;
    if (is_caller) remember_call_site(scratch, frame, cached);
  }
  if (rule.kind == RULE_ROOT || (rule.kind == RULE_GUESS && walk->fp == 0)) {
    return stop_at(scratch, frame, WALK_COMPLETE);
  }
  if (rule.kind == RULE_STOP) return stop_at(scratch, frame, WALK_NO_RULE);

  const bool large =
      HAS_LINK_REGISTER && (rule.kind == RULE_LARGE_SP || rule.kind == RULE_LARGE_FP);
  const bool by_sp = (large && rule.kind == RULE_LARGE_SP) || rule.kind == RULE_SP ||
                     rule.kind == RULE_STORED || rule.kind == RULE_SIGNAL;
  const __u64 base = by_sp ? walk->sp : walk->fp;
  const bool indirect = rule.kind == RULE_REALIGN || rule.kind == RULE_SIGNAL;
  const bool in_link = HAS_LINK_REGISTER && rule.return_slot == SLOT_UNSAVED;
  __u64 cfa = base + rule.cfa_offset;
  if (HAS_LINK_REGISTER && by_sp && walk->sp & INEXACT_SP) {
    if (rule.kind != RULE_SP || rule.return_slot != rule.fp_slot + 8) return ask(scratch);
    cfa = walk->fp - rule.fp_slot;
  } else if (rule.kind == RULE_STORED) {
    __u64 stored;
    if (bpf_probe_read_user(&stored, sizeof(stored), (const void*)cfa) != 0) {
      return stop_at(scratch, frame, WALK_UNREADABLE_STACK);
    }
    if (HAS_BACK_CHAIN && stored == 0) return stop_at(scratch, frame, WALK_COMPLETE);
    cfa = stored + rule.addend;
  }
  const __u64 origin = indirect || large ? base : cfa;
  const __u64 return_at = in_link ? walk->sp : origin + rule.return_slot;
  const __u64 fp_at = rule.fp_slot == SLOT_UNSAVED ? return_at : origin + rule.fp_slot;
  const __u64 cfa_at = indirect ? cfa : return_at;
  __u64 low = return_at < fp_at ? return_at : fp_at;
  __u64 high = return_at < fp_at ? fp_at : return_at;
  if (cfa_at < low) low = cfa_at;
  if (cfa_at > high) high = cfa_at;
  if (in_link && walk->link == 0) return ask(scratch);
  if ((low - walk->window_start >= walk->window_size ||
       high - walk->window_start >= walk->window_size) &&
      !move_window(scratch, low, high)) {
    return stop_at(scratch, frame, rule.assumed ? WALK_NO_RULE : WALK_UNREADABLE_STACK);
  }

  if (indirect) cfa = window_word(scratch, cfa_at - walk->window_start);
  const bool may_be_empty = in_link || (HAS_BACK_CHAIN && !is_caller);
  // Signal handlers and Go may switch stacks. Other callers lie above.
  if (rule.kind != RULE_SIGNAL && rule.kind != RULE_GUESS && cfa < walk->sp + !may_be_empty) {
    return rule.assumed ? stop_at(scratch, frame, WALK_NO_RULE) : ask(scratch);
  }
  push_frame(scratch, frame);
  __u64 caller = in_link ? walk->link : window_word(scratch, return_at - walk->window_start);
  caller &= RETURN_ADDRESS_MASK;
  if (caller == 0) return stop(scratch, rule.assumed ? WALK_NO_RULE : WALK_COMPLETE);
  if (rule.fp_slot != SLOT_UNSAVED) walk->fp = window_word(scratch, fp_at - walk->window_start);
  walk->pc = caller - (rule.kind != RULE_SIGNAL);
  walk->sp = cfa;
  walk->link = 0;
  return STEP_ON;
}

struct walk_call {
  struct scratch* scratch;
  const struct caches* cache;
};

static long walk_frames(__u32 round, struct walk_call* call) {
  struct scratch* scratch = call->scratch;
  const struct caches* cache = call->cache;
  if (scratch->walk.next_word >= scratch->walk.last_word) return stop(scratch, WALK_TOO_DEEP);
  if (general_step(scratch, cache, round) == STEP_STOP) return STEP_STOP;
  if (scratch->walk.blind || scratch->walk.next_word + FRAMES_PER_CALL >= scratch->walk.last_word)
    return STEP_ON;
  return quick_steps(scratch) ? stop(scratch, WALK_COMPLETE) : STEP_ON;
}

// Goes on from scratch->walk's registers. Global, so that the verifier checks it only once.
__noinline int walk_user_stack(__u32 scratch_index) {
  if (!settings.stacks) return 0;  // Older verifiers check it even if nothing calls it.
  struct walk_call call = {element(&scratches, scratch_index), element(&caches, 0)};
  if (!call.scratch || !call.cache) return 0;
  struct scratch* scratch = call.scratch;
  struct walk_state* walk = &scratch->walk;
  const __u32 first_word = walk->next_word;
  const __u64 first_pc = walk->pc, first_sp = walk->sp, first_fp = walk->fp;
  __u32 first_guess = 0;
  walk->last_word = first_word + MAX_USER_FRAMES;
  walk->salt = hash_add(scratch->record.stamp, (__u64)walk->space << 32 | walk->space_version);
  walk->window_size = 0;
  walk->blind = false;
  walk->ask = false;
  bpf_loop(MAX_USER_FRAMES + 1, walk_frames, &call, 0);

  if (walk->ask) {
    void* ring = ring_of(scratch);
    const __u64 backlog = ring ? ring_backlog(ring) : settings.ring_bytes;
    if (backlog < settings.ring_bytes / 2) {
      // Some frames, such as the loader's lazy binding, are found through other registers than sp
      // and fp. Only a walk from the innermost frame knows those.
      if (walk->sp - first_sp < RESTART_BYTES) {
        walk->pc = first_pc;
        walk->sp = first_sp;
        walk->fp = first_fp;
        walk->next_word = first_word;
      }
      hand_over(scratch_index, (settings.ring_bytes / 2 - backlog) / 2);
    } else {
      // No room for stack bytes. A guess is small and can be counted here; userspace checks it.
      first_guess = walk->next_word;
      walk->blind = true;
      walk->mapping_size = 0;
      scratch->record.flags |= RECORD_UNLOCATED;
      bpf_loop(MAX_USER_FRAMES + 1, walk_frames, &call, 0);
    }
  }
  if (!walk->ask && scratch->record.walk_end == WALK_COMPLETE) walk->last_top = walk->sp;
  scratch->record.user_frames = walk->next_word - first_word;
  scratch->record.guessed_frames = walk->blind ? walk->next_word - first_guess : 0;
  return 0;
}
