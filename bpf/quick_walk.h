// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The inner loop of a walk. Each frame must wait for the one before, so what counts is the number
// of dependent loads: here it is two, the rule and the return address. The rule tables take ten.
#pragma once

#include "arch.h"
#include "maps.h"

enum {
  WINDOW_BYTES = 8192,
  // A return costs as much as several frames where the kernel guards against speculation.
  FRAMES_PER_CALL = 48,
};

// `origin` is the scratch's address plus an offset into the window.
#define WINDOW_WORD(origin, offset) \
  (((const struct scratch*)((const char*)(origin) + (offset)))->words[FRAME_WORDS])

static __always_inline __u64 window_word(const struct scratch* scratch, __u64 offset) {
  OPAQUE(offset);
  return WINDOW_WORD(scratch, offset % WINDOW_BYTES);
}

// Tests a copy and uses it at once. The verifier of 6.1 forgets the test if the compiler reloads
// the offset from the stack.
static __always_inline bool move_into_window(const char** origin, __u64 offset) {
  OPAQUE(offset);
  if (offset >= WINDOW_BYTES) return false;
  *origin += offset;
  OPAQUE(*origin);
  return true;
}

static __always_inline void store_frame(struct scratch* scratch, __u64 frame) {
  __u64 word = scratch->walk.next_word;
  scratch->walk.next_word = word + 1;
  OPAQUE(word);
  scratch->words[word % FRAME_WORDS] = frame;
}

static __always_inline void push_frame(struct scratch* scratch, __u64 frame) {
  store_frame(scratch, frame);
  scratch->record.hash = hash_add(scratch->record.hash, frame);
}

// Not hashed, so that calls near each other share pages here too, and do not collide.
static __always_inline struct call_site* call_site_of(struct scratch* scratch, __u64 tag) {
  return &scratch->call_sites[tag / 8 % CALL_SITES];
}

static __always_inline void remember_call_site(struct scratch* scratch, __u64 code,
                                               const struct unwind_rule* rule) {
  const __u64 tag = scratch->walk.pc ^ scratch->record.epoch;
  if (rule->kind == RULE_ROOT) {
    *call_site_of(scratch, tag) = (struct call_site){tag, code, .to_last = 0xffff, .is_root = true};
    return;
  }
  const bool saves_fp = rule->fp_slot != SLOT_UNSAVED;
  const __u32 to_return = rule->cfa_offset + rule->return_slot;
  const __u32 to_fp = saves_fp ? rule->cfa_offset + rule->fp_slot : to_return;
  const bool by_fp = rule->kind == RULE_FP || rule->kind == RULE_GUESS;
  if (by_fp ? to_fp != 0 || to_return != 8 : rule->kind != RULE_SP) return;
  if (rule->cfa_offset == 0 || ((__u32)rule->cfa_offset | to_return | to_fp) >= WINDOW_BYTES)
    return;
  *call_site_of(scratch, tag) =
      (struct call_site){tag,       code,     rule->cfa_offset,
                         to_return, to_fp,    to_return > to_fp ? to_return : to_fp,
                         by_fp,     saves_fp, false};
}

// Goes on for as long as the call sites are known and the frames lie within the window.
// True if that was all the way to the root.
static __always_inline bool quick_steps(struct scratch* scratch) {
  struct walk_state* walk = &scratch->walk;
  __u64 pc = walk->pc;
  __u64 sp = walk->sp - walk->window_start;  // Both count from the window's start.
  __u64 fp = walk->fp - walk->window_start;
  __u64 hash = scratch->record.hash;
  __u64 codes = ~0ULL;
#pragma nounroll
  for (int i = 0; i < FRAMES_PER_CALL; ++i) {
    const __u64 tag = pc ^ FRESH(scratch->record.epoch);
    const struct call_site* site = call_site_of(scratch, tag);
    OPAQUE(site);
    if (site->tag != tag) break;

    const char* frame = (const char*)scratch;
    __u64 caller;
    if (site->by_fp) {
      // Nothing here needs the site's offsets at once, so the CPU can run ahead of their loads.
      if (!move_into_window(&frame, fp)) break;
      caller = WINDOW_WORD(frame, 8) & RETURN_ADDRESS_MASK;
      if (fp + 8 >= FRESH(walk->window_size) || fp < sp || caller == 0) break;
      sp = fp + site->to_cfa;
      fp = WINDOW_WORD(frame, 0) - FRESH(walk->window_start);
    } else {
      if (HAS_LINK_REGISTER && sp & INEXACT_SP) break;
      if (!move_into_window(&frame, sp)) break;
      caller = WINDOW_WORD(frame, site->to_return) & RETURN_ADDRESS_MASK;
      if (sp + site->to_last >= FRESH(walk->window_size) || caller == 0) break;
      // By a mask, since there is no telling which frames save it.
      const __u64 saved_fp = WINDOW_WORD(frame, site->to_fp) - FRESH(walk->window_start);
      fp ^= (fp ^ saved_fp) & -(__u64)site->saves_fp;
      sp += site->to_cfa;
    }
    pc = caller - 1;
    hash = hash_add(hash, site->code);
    store_frame(scratch, site->code);
    codes &= site->code;
  }
  walk->pc = pc;
  walk->sp = sp + FRESH(walk->window_start);
  walk->fp = fp + FRESH(walk->window_start);
  scratch->record.hash = hash;
  scratch->record.flags |=
      RECORD_UNLOCATED & ~all_ones_unless_zero(codes >> 62);  // Generated code.

  const __u64 tag = FRESH(walk->pc) ^ scratch->record.epoch;
  const struct call_site* site = call_site_of(scratch, tag);
  if (site->tag != tag || !site->is_root) return false;
  push_frame(scratch, site->code);
  return true;
}
