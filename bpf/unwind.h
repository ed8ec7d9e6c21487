// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Walks the user stack with the taught rules, over a window that is copied a page at a time.
#pragma once

#include "arch.h"
#include "known_stacks.h"
#include "mappings.h"
#include "quick_walk.h"
#include "ring.h"
#include "rules.h"
#include "stack_copy.h"

enum {
  RESTART_BYTES = 4096,
};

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

// On x86 outermost frames are marked, and a return address of 0 is met amid a switch of stacks.
static __always_inline enum walk_end end_at_zero(bool is_assumed) {
  return HAS_LINK_REGISTER && !is_assumed ? WALK_COMPLETE : WALK_NO_RULE;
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
static __always_inline enum step general_step(struct scratch* scratch, bool is_caller) {
  struct walk_state* walk = &scratch->walk;
  struct unwind_rule rule = {.cfa_offset = 16, .return_slot = -8, .fp_slot = -16, RULE_GUESS};
  if (HAS_BACK_CHAIN) rule = (struct unwind_rule){.return_slot = 16, SLOT_UNSAVED, RULE_STORED};
  __u64 frame = walk->pc;
  if (!walk->blind) {
    if (!find_mapping(scratch, walk->pc)) return ask(scratch);
    const struct code_caches* caches = element(&code_caches, 0);
    if (!caches) return ask(scratch);
    frame = code_in_mapping(scratch, walk->pc);
    // Generated code has no tables, so one rule is assumed for all of it.
    const struct unwind_rule* found = &caches->generated_code_rule;
    if (walk->mapping.to_code) found = find_rule(caches, frame);
    if (!found || found->kind == RULE_ASK) return ask(scratch);
    rule = *found;
    if (is_caller) remember_call_site(scratch, frame, found);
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
  if (caller == 0)
    return stop(scratch, !rule.assumed && rule.kind == RULE_GUESS ? WALK_COMPLETE
                                                                  : end_at_zero(rule.assumed));
  if (rule.fp_slot != SLOT_UNSAVED) walk->fp = window_word(scratch, fp_at - walk->window_start);
  walk->pc = caller - (rule.kind != RULE_SIGNAL);
  walk->sp = cfa;
  walk->link = 0;
  return STEP_ON;
}

static long walk_frames(__u32 round, struct scratch** call) {
  struct scratch* scratch = *call;
  if (scratch->walk.next_word >= scratch->walk.last_word) return stop(scratch, WALK_TOO_DEEP);
  const bool is_caller = round || (KNOWS_STACKS && scratch->walk.first.was_recognized);
  if (general_step(scratch, is_caller) == STEP_STOP) return STEP_STOP;
  if (KNOWS_STACKS && !is_caller && !scratch->walk.blind && recognize_callers(scratch))
    return stop(scratch, WALK_COMPLETE);
  if (scratch->walk.blind || scratch->walk.next_word + FRAMES_PER_CALL >= scratch->walk.last_word)
    return STEP_ON;
  if (quick_steps(scratch)) return stop(scratch, WALK_COMPLETE);
  return scratch->walk.pc + 1 == 0 ? stop(scratch, end_at_zero(false)) : STEP_ON;
}

// For the rare second walks. Global, so that the verifier checks them as one.
__noinline int walk_again(__u32 scratch_index) {
  if (!settings.stacks) return 0;  // Older verifiers check it even if nothing calls it.
  struct scratch* scratch = scratch_at(scratch_index);
  if (scratch) bpf_loop(MAX_USER_FRAMES + 1, walk_frames, &scratch, 0);
  return 0;
}

// Goes on from scratch->walk's registers.
static __always_inline void walk_user_stack(struct scratch* scratch) {
  struct walk_state* walk = &scratch->walk;
  const __u32 first_word = walk->next_word;
  const __u64 first_pc = walk->pc, first_sp = walk->sp, first_fp = walk->fp;
  __u32 first_guess = 0;
  walk->last_word = first_word + MAX_USER_FRAMES;
  walk->window_size = 0;
  walk->blind = false;
  walk->ask = false;
  bpf_loop(MAX_USER_FRAMES + 1, walk_frames, &scratch, 0);

  if (walk->ask) {
    const __u64 backlog = userspace_backlog(scratch);
    if (backlog < settings.ring_bytes / 2) {
      // Some frames, such as the loader's lazy binding, are found through other registers than sp
      // and fp. Only a walk from the innermost frame knows those.
      if (walk->sp - first_sp < RESTART_BYTES) {
        walk->pc = first_pc;
        walk->sp = first_sp;
        walk->fp = first_fp;
        walk->next_word = first_word;
      }
      hand_over(scratch->record.scratch, (settings.ring_bytes / 2 - backlog) / 2);
    } else {
      // No room for stack bytes. A guess is small and can be counted here; userspace checks it.
      first_guess = walk->next_word;
      walk->blind = true;
      scratch->record.flags |= RECORD_UNLOCATED;
      walk_again(scratch->record.scratch);
    }
  }
  if (!walk->ask && scratch->record.walk_end == WALK_COMPLETE) walk->last_top = walk->sp;
  if (KNOWS_STACKS && walk->first.pc) {
    walk->first.callers_hash = scratch->record.hash;
    scratch->record.hash = hash_add(scratch->record.hash, walk->first.inner_hash);
  }
  scratch->record.user_frames = walk->next_word - first_word;
  scratch->record.guessed_frames = walk->blind ? walk->next_word - first_guess : 0;
}

// For the record of a new key, whose callers were recognized and not walked.
static __always_inline void walk_recognized_callers(struct scratch* scratch) {
  struct walk_state* walk = &scratch->walk;
  struct record* record = &scratch->record;
  const __u64 hash = record->hash;
  walk->sp = walk->first.sp;
  walk_again(record->scratch);
  record->user_frames += walk->next_word - walk->first.next_word;
  if (walk->ask) {  // The rules have been dropped since. The next walk will ask for them.
    known_stack_at(scratch, known_stack_tag(scratch))->tag = 0;
    record->walk_end = WALK_COPY_EXHAUSTED;
  } else {
    record->hash = hash;
  }
}
