// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The inner loop of a walk. Each frame must wait for the one before, so what counts is the number
// of dependent loads: here it is two, the rule and the return address. The shared cache takes four.
#pragma once

#include "arch.h"
#include "maps.h"

enum {
  WINDOW_BYTES = 8192,
  // A return costs as much as several frames where the kernel guards against speculation.
  FRAMES_PER_CALL = 24,
};

static __always_inline __u64 window_word(const struct lane* lane, __u64 offset) {
  OPAQUE(offset);
  return *(const __u64*)((const char*)&lane->words[FRAME_WORDS] + offset % WINDOW_BYTES);
}

static __always_inline void push_frame(struct lane* lane, __u64 frame) {
  __u64 word = lane->walk.next_word;
  lane->walk.next_word = word + 1;
  OPAQUE(word);
  lane->words[word % FRAME_WORDS] = frame;
  lane->record.hash = hash_add(lane->record.hash, frame);
}

static __always_inline struct call_site* call_site_of(struct lane* lane, __u64 code) {
  return &lane->call_sites[(code ^ code >> 11) % CALL_SITES];
}

static __always_inline void remember_call_site(struct lane* lane, __u64 code,
                                               const struct unwind_rule* rule) {
  const bool saves_fp = rule->fp_slot != SLOT_UNSAVED;
  const __u32 to_return = rule->cfa_offset + rule->return_slot;
  const __u32 to_fp = saves_fp ? rule->cfa_offset + rule->fp_slot : to_return;
  if (rule->kind - RULE_SP > RULE_GUESS - RULE_SP) return;
  if (((__u32)rule->cfa_offset | to_return | to_fp) >= WINDOW_BYTES) return;
  *call_site_of(lane, code) =
      (struct call_site){code, rule->cfa_offset, to_return, to_fp, rule->kind / RULE_FP, saves_fp};
}

// Goes on for as long as frames are of the usual kind: a known call site in the same file, within
// the window.
static __always_inline void quick_steps(struct lane* lane) {
  struct walk_state* walk = &lane->walk;
  if (HAS_LINK_REGISTER && walk->sp & INEXACT_SP) return;
  __u64 pc = walk->pc;
  __u64 sp = walk->sp;
  __u64 fp = walk->fp;
#pragma nounroll
  for (int i = 0; i < FRAMES_PER_CALL; ++i) {
    const __u64 offset = pc - FRESH(walk->mapping_start);
    const __u64 code = offset + FRESH(walk->mapping_code);
    const struct call_site* site = call_site_of(lane, code);
    if (site->code != code || offset >= FRESH(walk->mapping_size)) break;

    // Selects by masks, since frames of both kinds can alternate unpredictably.
    const __u64 base = sp ^ ((sp ^ fp) & -(__u64)site->by_fp);
    const __u64 in_window = base - FRESH(walk->window_start);
    const __u64 return_at = in_window + site->to_return;
    const __u64 fp_at = in_window + site->to_fp;
    const __u64 cfa = base + site->to_cfa;
    const __u64 caller = window_word(lane, return_at) & RETURN_ADDRESS_MASK;
    const __u64 last = FRESH(walk->window_size) - 1;
    // Each of these is negative if it fails. One branch for all spares the verifier.
    __s64 checks =
        return_at | fp_at | (last - return_at) | (last - fp_at) | (cfa - sp - 1) | (caller - 1);
    OPAQUE(checks);
    if (checks < 0) break;

    fp ^= (fp ^ window_word(lane, fp_at)) & -(__u64)site->saves_fp;
    sp = cfa;
    pc = caller - 1;
    push_frame(lane, code);
  }
  walk->pc = pc;
  walk->sp = sp;
  walk->fp = fp;
}
