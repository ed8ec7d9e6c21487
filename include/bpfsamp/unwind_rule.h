// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The part of call-frame information that the kernel can follow by itself.
#pragma once

#include <linux/types.h>

enum rule_kind {
  RULE_ASK,    // Not cached, or too intricate: userspace finishes the walk.
  RULE_SP,     // cfa = sp + cfa_offset
  RULE_FP,     // cfa = fp + cfa_offset
  RULE_GUESS,  // As RULE_FP, but the caller may be on another stack, and a zero fp ends the walk.
  RULE_LARGE_SP,  // As RULE_SP, but the slots are relative to sp: arm64 keeps them at the far end.
  RULE_LARGE_FP,  // As RULE_FP, but the slots are relative to fp.
  RULE_STORED,    // cfa = *(sp + cfa_offset) + addend
  RULE_REALIGN,   // cfa = *(fp + cfa_offset). The slots are relative to fp.
  RULE_SIGNAL,  // cfa = *(sp + cfa_offset). The slots are relative to sp. The caller's pc is exact.
  RULE_ROOT,    // The outermost frame.
  RULE_STOP,    // Userspace knows no way on either.
};

enum {
  SLOT_UNSAVED = 0x7fff,  // fp is unchanged, or the return address is in the link register.
  MAX_SLOT_SPREAD = 2048  // The words that one rule reads lie this close together.
};

// The caller's sp is the cfa. Slots are byte offsets from the cfa unless the kind says otherwise.
struct unwind_rule {
  __s32 cfa_offset;
  __s16 return_slot;
  __s16 fp_slot;
  __u32 kind;
  __s16 addend;
  __u16 assumed;  // No table says so, and a zero return address does not prove the stack's end.
};

// On arm64 a frame pointer does not tell where its frame ends. Rules that assume one give an odd
// cfa, which stands for "at least this": the caller's frame is then found by fp as well.
enum { INEXACT_SP = 1 };

// Why a walk stopped.
enum walk_end {
  WALK_COMPLETE,
  WALK_TOO_DEEP,
  WALK_UNREADABLE_STACK,
  WALK_COPY_EXHAUSTED,  // Userspace ran out of copied stack bytes.
  WALK_UNMAPPED_CODE,
  WALK_NO_RULE,
  WALK_END_COUNT,
};

enum { MAX_USER_FRAMES = 1024 };
