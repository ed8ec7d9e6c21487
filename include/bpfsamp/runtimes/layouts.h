// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Where a language runtime keeps what a walk reads. Userspace teaches one of these for each file
// that holds a runtime. Statics count from the file's anchor, and all else from its structure.
#pragma once

#include <linux/types.h>

enum runtime_kind { RUNTIME_NONE, RUNTIME_PYTHON, RUNTIME_HOTSPOT, RUNTIME_V8 };

// A process may have one of each. An interpreter keeps its frames apart from the native stack.
enum runtime_role { ROLE_INTERPRETER, ROLE_JIT, ROLE_COUNT };

static inline enum runtime_role role_of(__u32 kind) {
  return kind == RUNTIME_PYTHON ? ROLE_INTERPRETER : ROLE_JIT;
}

// A member that a version lacks is 0.
struct python_layout {
  __u16 minor_version;
  __u16 is_free_threaded;
  __u16 interpreters;  // In _PyRuntime.
  __u16 interpreter_next;
  __u16 interpreter_threads;
  __u16 thread_next;
  __u16 thread_id;
  __u16 thread_frame;
  __u16 cframe_frame;  // 3.11 and 3.12 have a _PyCFrame between. Plus 1, since it may be 0.
  __u16 frame_caller;
  __u16 frame_code;
  __u16 frame_position;
  __u16 frame_owner;  // In 3.11, is_entry.
  __u16 frame_copy;   // Which thread-local copy of the bytecode it runs.
  __u16 code_name;
  __u16 code_file;
  __u16 code_lines;
  __u16 code_first_line;
  __u16 code_version;
  __u16 code_copies;
  __u16 code_instructions;
  __u16 text_length;
  __u16 text_state;
  __u16 text_kind_shift;
  __u16 text_ascii;  // Where the characters of such a string begin.
  __u16 text_compact;
  __u16 bytes_size;
  __u16 bytes_data;
};

struct hotspot_layout {
  __s32 heaps;  // These three are statics.
  __s32 interpreter;
  __s32 collector;
  __u16 collector_runs;
  __u16 has_heap_list;
  __u16 list_length;
  __u16 list_data;
  __u16 heap_low;
  __u16 heap_high;
  __u16 heap_map;
  __u16 heap_shift;
  __u16 heap_block_bytes;
  __u16 queue_start;
  __u16 queue_size;
  __u16 blob_header_size;
  __u16 blob_frame_size;
  __u16 blob_frame_complete;
  __u16 blob_code;
  __u16 has_code_pointer;  // Else that is an offset.
  __u16 nmethod_bytes;
  __u16 nmethod_id;
  __u16 nmethod_stubs;
  __u16 nmethod_original_pc;
  __u16 method_const;
  __u16 const_pool;
  __u16 const_name;
  __u16 const_bytes;
  __u16 pool_holder;
  __u16 pool_bytes;
  __u16 class_name;
  __u16 bytecode_slot;  // Below an interpreted frame's fp.
  __u64 symbol_mask;    // Of a symbol's first word, all but its count of references.
};

struct v8_layout {
  __u64 builtins_start;  // From the anchor.
  __u64 builtins_bytes;
  __u16 map_type;
  __u16 first_function_type;
  __u16 function_types;
  __u16 function_shared;
  __u16 shared_data;
  __u16 shared_script;
  __u16 shared_literal_id;
  __u16 script_id;
  __s16 bytecode_slot;  // From fp.
  __s16 bytecode_offset_slot;
};

struct runtime {
  __u64 anchor;  // A code address. Any process that maps it runs the runtime.
  __s64 state;   // Python's _PyRuntime.
  __u32 kind;
  union {
    struct python_layout python;
    struct hotspot_layout hotspot;
    struct v8_layout v8;
  };
};

enum {
  RUNTIME_INDEX_BITS = 9,
  RUNTIME_SLOTS = 1 << RUNTIME_INDEX_BITS,
  RUNTIME_CHECK_BITS = 19,
  ANCHOR_ALIGNMENT = 4096,
};

// One word tells which runtime a process image has, and where its anchor is.
static inline __u64 runtime_word(__u64 image, __u64 index, __u64 anchor_address) {
  return (anchor_address / ANCHOR_ALIGNMENT << RUNTIME_INDEX_BITS | index) << RUNTIME_CHECK_BITS |
         image >> (64 - RUNTIME_CHECK_BITS);
}
// 0 if the word is that image's.
static inline __u64 runtime_mismatch(__u64 word, __u64 image) {
  return (word ^ image >> (64 - RUNTIME_CHECK_BITS)) % (1 << RUNTIME_CHECK_BITS);
}
static inline __u64 runtime_index(__u64 word) {
  return word >> RUNTIME_CHECK_BITS & (RUNTIME_SLOTS - 1);
}
static inline __u64 runtime_anchor(__u64 word) {
  return (word >> (RUNTIME_CHECK_BITS + RUNTIME_INDEX_BITS)) * ANCHOR_ALIGNMENT;
}
