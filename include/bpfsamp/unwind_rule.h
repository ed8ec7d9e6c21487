// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The part of call-frame information that the kernel can follow by itself.
#pragma once

#include <linux/types.h>

enum rule_kind {
  RULE_ASK,      // Not cached, or too intricate: userspace finishes the walk.
  RULE_SP,       // cfa = sp + cfa_offset
  RULE_FP,       // cfa = fp + cfa_offset
  RULE_REALIGN,  // cfa = *(fp + cfa_offset). The slots are relative to fp.
  RULE_SIGNAL,  // cfa = *(sp + cfa_offset). The slots are relative to sp; the caller's pc is exact.
  RULE_GUESS,   // No tables here: as RULE_FP, but a zero fp or return address ends the stack.
  RULE_ROOT,    // The outermost frame.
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
  __u32 unused;
};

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

enum { MAX_USER_FRAMES = 1024, RULE_BLOCK_BYTES = 64 };
