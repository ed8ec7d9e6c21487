// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What CPython's thread states and frames mean. Each side copies those objects in its own way.
#pragma once

#include "bpfsamp/records.h"
#include "bpfsamp/runtimes/layouts.h"
#include "bpfsamp/runtimes/step.h"

enum {
  PYTHON_OBJECT_BYTES = 256,  // All members that are read lie within this.
  PYTHON_ENTRY_OWNER = 3,
};

#define PYTHON_MEMBER(type, object, offset)                 \
  ({                                                        \
    __u64 place = (offset);                                 \
    STEP_OPAQUE(place);                                     \
    *(const type*)((object) + place % PYTHON_OBJECT_BYTES); \
  })

// Without a branch, which would double the verifier's paths.
STEP_INLINE __u64 python_mask(__u64 condition) {
  __s64 sign = condition | -condition;
  STEP_OPAQUE(sign);
  return sign >> 63;
}

// A thread's ID is the address of its control block, at or just below the thread pointer.
STEP_INLINE int python_is_state_of(const struct python_layout* layout, const char* state,
                                   __u64 thread_pointer) {
  return thread_pointer - PYTHON_MEMBER(__u64, state, layout->thread_id) < STACK_PAGE;
}

// Such a frame only tells that native code has called the interpreter.
STEP_INLINE __u64 python_is_mark(const struct python_layout* layout, const char* frame) {
  return python_mask(layout->code_version) &
         (PYTHON_ENTRY_OWNER - 1ULL - PYTHON_MEMBER(__u8, frame, layout->frame_owner)) >> 63;
}

STEP_INLINE __u64 python_code_of(const struct python_layout* layout, const char* frame) {
  return PYTHON_MEMBER(__u64, frame, layout->frame_code) & ~7ULL;
}

STEP_INLINE __u64 python_caller_of(const struct python_layout* layout, const char* frame) {
  return PYTHON_MEMBER(__u64, frame, layout->frame_caller);
}

// Which thread's copy of the bytecode it runs, or 0.
STEP_INLINE __u64 python_copy_in(const struct python_layout* layout, const char* frame) {
  return PYTHON_MEMBER(__u32, frame, layout->frame_copy) & python_mask(layout->code_copies);
}

// Where the address of that copy is.
STEP_INLINE __u64 python_copy_slot(const struct python_layout* layout, const char* code,
                                   __u64 copy) {
  return PYTHON_MEMBER(__u64, code, layout->code_copies) + 8 + copy * 8;
}

// Before 3.11 a position is a number already, and this is 0.
STEP_INLINE __u64 python_own_bytecode(const struct python_layout* layout, __u64 code) {
  return (code + layout->code_instructions) & python_mask(layout->code_instructions);
}

// For script_frame::function.
STEP_INLINE __u64 python_function_of(const struct python_layout* layout, const char* frame,
                                     __u64 code) {
  const __u64 is_entered = ~python_mask(layout->frame_owner) |
                           (~python_mask(layout->code_version) &
                            python_mask(PYTHON_MEMBER(__u8, frame, layout->frame_owner)));
  return script_tag((enum script_kind)(SCRIPT_INTERPRETED + (is_entered & 1))) |
         script_function(code);
}

STEP_INLINE __u32 python_position_of(const struct python_layout* layout, const char* frame,
                                     __u64 bytecode) {
  return PYTHON_MEMBER(__u32, frame, layout->frame_position) - bytecode;
}
