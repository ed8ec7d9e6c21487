// SPDX-License-Identifier: MIT OR GPL-2.0-only
// One step out of a frame of V8's generated code or builtins. All keep frame pointers.
#pragma once

#include "bpfsamp/runtimes/jit_access.h"

enum {
  V8_OBJECT_TAG = 1,
  V8_CONTEXT_SLOT = 8,  // Below fp. Frames without a function have an even marker there.
  V8_FUNCTION_SLOT = 16,
};

// The collector moves a function's SharedFunctionInfo, but these stay.
STEP_INLINE __u32 v8_shared_check(struct jit_walk* walk, const struct v8_layout* layout,
                                  __u64 shared) {
  const __u64 script = jit_word(walk, shared + layout->shared_script) - V8_OBJECT_TAG;
  return hash_add(hash_add(0, jit_word(walk, script + layout->script_id)),
                  jit_int(walk, shared + layout->shared_literal_id));
}

STEP_INLINE void v8_read_function(struct jit_walk* walk, const struct v8_layout* layout,
                                  __u64 function, __u64 bytecode, struct script_site* site) {
  site->function = script_tag(SCRIPT_STUB);
  site->check = site->frame_words = site->original_pc_word = 0;
  jit_copy(walk, &walk->copy, (layout->function_shared + 8U) % JIT_COPY_BYTES,
           function - V8_OBJECT_TAG);
  const __u64 shared = JIT_COPIED(walk, words, layout->function_shared) - V8_OBJECT_TAG;
  const __u16 type = jit_int(walk, walk->copy.words[0] - V8_OBJECT_TAG + layout->map_type);
  if ((__u16)(type - layout->first_function_type) >= layout->function_types) return;
  const int is_interpreted =
      walk->is_builtin && jit_word(walk, shared + layout->shared_data) == bytecode;
  site->function = script_tag(is_interpreted ? SCRIPT_INTERPRETED : SCRIPT_COMPILED) | shared;
  site->check = v8_shared_check(walk, layout, shared);
}

// False if the walk ends here. The frame is known even then.
STEP_INLINE int v8_step(struct jit_walk* walk, const struct v8_layout* layout) {
  const __u64 fp = walk->fp;
  // The code at a leaf's pc may have no frame, and the word on top of its stack may be stale.
  const __u64 is_unsure = walk->is_leaf | walk->follows_leaf;
  walk->follows_leaf = 0;
  if (walk->is_leaf) {
    enum { PUSH_FP = 0x55, RET = 0xc2 };  // With a number of bytes to pop, or plus 1.
    const __u32 next = jit_int(walk, walk->pc);
    const int may_be_frameless = walk->is_builtin || (__u8)next == PUSH_FP || (next & 0xfe) == RET;
    const int has_only_fp = jit_sets_fp(next);
    const int is_frameless = has_only_fp || (may_be_frameless && jit_top_is_code(walk));
    if (is_frameless || (!walk->is_builtin && fp - V8_FUNCTION_SLOT < walk->sp)) {
      walk->follows_leaf = 1;
      if (!walk->is_builtin) walk->frame.function = script_tag(SCRIPT_UNBUILT);
      return jit_return(walk, is_frameless ? walk->sp + (has_only_fp ? 8 : 0) : fp + 8,
                        !is_frameless);
    }
  }
  if (fp < walk->sp) return 0;
  const __u64 function = jit_stack(walk, fp - V8_FUNCTION_SLOT);
  if (fp - V8_FUNCTION_SLOT >= walk->sp &&
      function & jit_stack(walk, fp - V8_CONTEXT_SLOT) & V8_OBJECT_TAG) {
    // Generated code belongs to one function, but a builtin runs for many.
    __u64 key = walk->pc;
    __u64 bytecode = 0;
    if (walk->is_builtin) {
      bytecode = jit_stack(walk, fp + layout->bytecode_slot);
      key = hash_add(hash_add(key, function), bytecode);
    }
    struct script_site* site = jit_site_for(walk, key, is_unsure);
    if (!site->function) v8_read_function(walk, layout, function, bytecode, site);
    walk->frame.function = site->function;
    walk->frame.check = site->check;
    if (script_kind_of(site->function) == SCRIPT_INTERPRETED)
      walk->frame.position = jit_stack(walk, fp + layout->bytecode_offset_slot) >> 32;
  }
  return jit_return(walk, fp + 8, 1);
}
