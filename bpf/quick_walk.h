// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The inner loop of a walk. Each frame must wait for the one before, so what counts is the number
// of dependent loads: here it is two, the return address and where it is. The rule tables take ten.
#pragma once

#include "arch.h"
#include "bpfsamp/code_address.h"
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

static __always_inline void push_frame(struct scratch* scratch, __u64 frame) {
  __u64 word = scratch->walk.next_word++;
  OPAQUE(word);
  scratch->words[word % FRAME_WORDS] = frame;
  scratch->record.hash = hash_add(scratch->record.hash, frame);
}

// Not hashed, so that calls near each other share pages here too, and do not collide.
static __always_inline struct call_site* call_site_set(struct scratch* scratch, __u64 tag) {
  struct call_site* set = scratch->call_sites[tag / 32 % CALL_SITE_SETS];
  OPAQUE(set);
  return set;
}

static __always_inline const struct call_site* find_call_site(struct scratch* scratch, __u64 pc) {
  const __u64 tag = pc ^ FRESH(scratch->record.epoch);
  const struct call_site* site = call_site_set(scratch, tag);
  if (__builtin_expect(site->tag == tag, true)) return site;
  ++site;
  OPAQUE(site);
  return site->tag == tag ? site : NULL;
}

static __always_inline void remember_call_site(struct scratch* scratch, __u64 code,
                                               const struct unwind_rule* rule) {
  struct call_site site = {scratch->walk.pc ^ scratch->record.epoch, code, .kind = SITE_ROOT};
  if (rule->kind != RULE_ROOT) {
    // Only a general step follows bx, reads narrow words, or marks generated code above sp.
    if (IS_X86 && ((rule->bx_slot && rule->origin == RULE_FROM_TABLE) || rule->is_32_bit)) return;
    const bool saves_fp = rule->fp_slot != SLOT_UNSAVED;
    const __u32 to_return = rule->cfa_offset + rule->return_slot;
    const __u32 to_fp = saves_fp ? rule->cfa_offset + rule->fp_slot : to_return;
    const bool by_fp = rule->kind == RULE_FP || rule->kind == RULE_GUESS;
    if (by_fp ? to_fp != 0 || to_return != 8
              : rule->kind != RULE_SP || rule->origin == RULE_ASSUMED || !code_is_in_file(code))
      return;
    if (!HAS_LINK_REGISTER && (rule->return_slot != -8 || to_fp > to_return)) return;
    if (rule->cfa_offset == 0 || ((__u32)rule->cfa_offset | to_return | to_fp) >= WINDOW_BYTES)
      return;
    site.to_cfa = rule->cfa_offset;
    site.to_return = to_return;
    site.to_fp = to_fp;
    site.to_last = to_return > to_fp ? to_return : to_fp;
    site.kind = by_fp ? SITE_BY_FP : SITE_BY_SP;
    site.saves_fp = saves_fp;
    site.is_derived = rule->origin == RULE_DERIVED;
  }
  struct call_site* set = call_site_set(scratch, site.tag);
  if (set[0].tag != site.tag) set[1] = set[0];
  set[0] = site;
}

// The same as site->to_return. But the CPU goes on with the hint, which is in a much smaller table,
// while it waits for the site.
static __always_inline __u64 hinted_return_slot(struct scratch* scratch, __u64 pc,
                                                const struct call_site* site) {
  __u8* hint = &scratch->return_slot_hints[(pc ^ pc / RETURN_SLOT_HINTS) % RETURN_SLOT_HINTS];
  __u64 offset = *hint * 8;
  __u64 copy = offset;
  OPAQUE(copy);
  if (__builtin_expect(copy != site->to_return, false)) {
    offset = FRESH(site->to_return);
    *hint = offset / 8;
  }
  return offset;
}

// Goes on for as long as the call sites are known and the frames lie within the window.
// True if that was all the way to the root. A step changes nothing until it is sure to succeed,
// which saves registers.
static __always_inline bool quick_steps(struct scratch* scratch) {
  volatile struct walk_state* walk = &scratch->walk;
  __u64 first_word = walk->next_word;
  OPAQUE(first_word);
  char* volatile frames = (char*)&scratch->words[first_word % FRAME_WORDS];
  __u64 pc = walk->pc;
  __u64 sp = walk->sp - walk->window_start;
  __u64 fp = walk->fp;
  __u64 hash = scratch->record.hash;
  __u64 stored = 0;
#pragma nounroll
  do {
    const struct call_site* site = find_call_site(scratch, pc);
    if (!site) break;
    const char* frame = (const char*)scratch;
    if (site->kind == SITE_BY_SP) {
      if (HAS_LINK_REGISTER && sp & INEXACT_SP) break;
      const __u64 to_return =
          HAS_LINK_REGISTER ? site->to_return : hinted_return_slot(scratch, pc, site);
      if (sp + (HAS_LINK_REGISTER ? site->to_last : to_return) >= walk->window_size) break;
      if (!move_into_window(&frame, sp)) break;
      sp += HAS_LINK_REGISTER ? site->to_cfa : to_return + 8;
      pc = WINDOW_WORD(frame, to_return);
      // By a mask, since there is no telling which frames save it.
      fp ^= (fp ^ WINDOW_WORD(frame, site->to_fp)) & -(__u64)site->saves_fp;
    } else if (site->kind == SITE_BY_FP) {
      // Nothing here needs the site's offsets at once, so the CPU can run ahead of their loads.
      const __u64 base = fp - walk->window_start;
      if (base + 8 >= walk->window_size || base < sp || !move_into_window(&frame, base)) break;
      if (WINDOW_WORD(frame, 8) == 0) break;
      pc = WINDOW_WORD(frame, 8);
      fp = WINDOW_WORD(frame, 0);
      sp = base + site->to_cfa;
      if (!code_is_in_file(site->code)) FRESH(scratch->record.flags) |= RECORD_UNLOCATED;
    } else {
      break;
    }
    pc = (pc & RETURN_ADDRESS_MASK) - 1;
    if (IS_X86) walk->is_unproven = site->is_derived;
    const __u64 code = FRESH(site->code);
    *(__u64*)(frames + stored) = code;
    hash = hash_add(hash, code);
    stored += 8;
    OPAQUE(stored);
  } while (stored < FRAMES_PER_CALL * 8);
  walk->pc = pc;
  walk->sp = sp + walk->window_start;
  walk->fp = fp;
  walk->next_word += stored / 8;
  if (IS_X86) walk->bx_at &= ~all_ones_unless_zero(stored);
  scratch->record.hash = hash;

  const struct call_site* site = find_call_site(scratch, walk->pc);
  if (!site || site->kind != SITE_ROOT) return false;
  push_frame(scratch, site->code);
  return true;
}
