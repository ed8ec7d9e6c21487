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
  // These four are for x86, and read `base_register`.
  RULE_REGISTER,  // cfa = register + cfa_offset. Beyond the innermost frame only bx is known.
  RULE_SCRATCH,   // The same for a register that callees need not keep, and so have left alone.
  RULE_CLONE,     // As RULE_SP, unless the register is 0: that is the new thread's root.
  // Go's morestack, on the thread's own stack. The register is a g, and the caller is where
  // g->m->curg has saved its place. cfa_offset is that of curg.
  RULE_GOROUTINE,
  RULE_ROOT,  // The outermost frame.
  RULE_STOP,  // Userspace knows no way on either.
};

enum {
  SLOT_UNSAVED = 0x7fff,  // fp is unchanged, or the return address is in the link register.
  SLOT_LOST = -0x8000,    // The caller's value is not known.
  MAX_SLOT_SPREAD = 2048  // The words that one rule reads lie this close together.
};

// In Go's struct g, where its linker and assembly rely on them: m, sched.sp and sched.pc.
enum { G_THREAD = 48, G_SAVED_SP = 56, G_SAVED_PC = 64 };

enum rule_origin {
  RULE_FROM_TABLE,
  RULE_DERIVED,  // From the instructions. A call must precede the return address that it finds.
  RULE_ASSUMED,  // A zero return address does not prove the stack's end.
};

// The caller's sp is the cfa. Slots are byte offsets from the cfa unless the kind says otherwise.
struct unwind_rule {
  __s32 cfa_offset;
  __s16 return_slot;
  __s16 fp_slot;
  __s16 addend;
  __s16 bx_slot;  // 0 if it is not followed. That is worth it only where frames may hang on it.
  __u8 kind;
  __u8 origin;
  __u8 base_register;  // Its index in user_pt_regs.
  __u8 is_32_bit;
};

// Such a frame's return address was made up by the kernel, or for a coroutine.
static inline int is_entered_without_call(const struct unwind_rule* rule) {
  return rule->kind == RULE_SIGNAL || (rule->kind == RULE_ROOT && rule->origin == RULE_ASSUMED);
}

// Whether the 8 bytes of x86 code before a return address end in a call.
static inline int ends_in_call(__u64 bytes) {
  enum { DIRECT = 0xe8, INDIRECT = 0x10ff, INDIRECT_MASK = 0x38ff };
  // A product, so that there is no branch.
  __u64 differs = (bytes >> 24 & 0xff) ^ DIRECT;
  differs *= (bytes >> 48 & INDIRECT_MASK) ^ INDIRECT;
  differs *= (bytes >> 40 & INDIRECT_MASK) ^ INDIRECT;
  __u64 more = (bytes >> 32 & INDIRECT_MASK) ^ INDIRECT;
  more *= (bytes >> 16 & INDIRECT_MASK) ^ INDIRECT;
  more *= (bytes >> 8 & INDIRECT_MASK) ^ INDIRECT;
  return differs == 0 || more == 0;
}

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
  WALK_SKID,       // The interrupt came where the sampled instruction's callers cannot be found.
  WALK_NO_SCRIPT,  // Frames of a script are missing.
  WALK_END_COUNT,
};

enum { MAX_USER_FRAMES = 1024 };
