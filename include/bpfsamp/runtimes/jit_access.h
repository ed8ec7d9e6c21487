// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the steps through a JIT's frames have in common. Each side defines the first five functions.
#pragma once

#include "bpfsamp/runtimes/jit_walk.h"
#include "bpfsamp/runtimes/layouts.h"
#include "bpfsamp/runtimes/step.h"

enum jit_register { JIT_R13 = 2, JIT_AX = 10 };  // As in user_pt_regs.

// What cannot be read is zeros.
STEP_INLINE void jit_copy(struct jit_walk* walk, void* to, __u32 size, __u64 address);
STEP_INLINE __u64 jit_stack(struct jit_walk* walk, __u64 address);
STEP_INLINE __u64 jit_register(struct jit_walk* walk, enum jit_register which);
// Whether the word at the innermost frame's sp points into generated code, or a builtin.
STEP_INLINE int jit_top_is_code(struct jit_walk* walk);
// Its function is 0 if it must be read anew.
STEP_INLINE struct script_site* jit_site_for(struct jit_walk* walk, __u64 key, __u64 must_read);

STEP_INLINE __u64 jit_word(struct jit_walk* walk, __u64 address) {
  __u64 word;
  jit_copy(walk, &word, sizeof(word), address);
  return word;
}

STEP_INLINE __u32 jit_int(struct jit_walk* walk, __u64 address) {
  __u32 number;
  jit_copy(walk, &number, sizeof(number), address);
  return number;
}

#define JIT_COPIED(walk, array, offset)                                           \
  ({                                                                              \
    __u64 place = (offset) / sizeof((walk)->copy.array[0]);                       \
    STEP_OPAQUE(place);                                                           \
    (walk)->copy.array[place % (JIT_COPY_BYTES / sizeof((walk)->copy.array[0]))]; \
  })

// Whether some code begins by pointing rbp at what it has just pushed.
STEP_INLINE int jit_sets_fp(__u64 code) {
  return (code & 0xffffff) == 0xec8b48 || (code & 0xffffff) == 0xe58948;
}

// Leaves a frame whose return address is at `slot`. False if that cannot be so.
STEP_INLINE int jit_return(struct jit_walk* walk, __u64 slot, int has_saved_fp) {
  enum { LARGEST_FRAME = 1 << 20 };
  if (slot - walk->sp >= LARGEST_FRAME || slot % 8) return 0;
  if (has_saved_fp) walk->fp = jit_stack(walk, slot - 8);
  walk->pc = jit_stack(walk, slot) - 1;
  walk->sp = slot + 8;
  return walk->pc + 1 != 0;
}
