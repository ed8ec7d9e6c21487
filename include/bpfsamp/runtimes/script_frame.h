// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A frame of a script, as two words among a record's frames. A JIT's follows its native frame.
#pragma once

#include "bpfsamp/hash.h"

enum script_kind {
  SCRIPT_STUB,     // The runtime's own generated code.
  SCRIPT_UNBUILT,  // A function that has no frame yet, or none any more. It counts as its caller.
  SCRIPT_COMPILED,
  SCRIPT_INTERPRETED,
  SCRIPT_ENTERED,  // Python: native code has called it. Without a function, only that mark.
};

struct script_frame {
  __u64 function;  // Its address, under script_tag().
  __u32 position;
  __u32 check;  // Differs from that of any other function that has had the address.
};

// What was read of the code or function at some address.
struct script_site {
  __u64 tag;
  __u64 function;  // As in script_frame.
  __u32 check;
  __u32 until;  // It need not be read again before this time, unless there is a collection.
  __u16 born;   // When it was first read.
  __u16 frame_words;
  __u16 original_pc_word;  // Set if the frame has been deoptimized.
  __u8 collections;
  union {
    __u8 is_prologue;   // Only of an innermost frame, which is not remembered.
    __u8 is_transient;  // It is of a kind that is soon freed.
  };
};

// No code address looks like this.
static inline __u64 script_tag(enum script_kind kind) { return (0x20ULL + kind) << 56; }
static inline int is_script_frame(__u64 word) { return word >> 61 == 1; }
static inline __u32 script_kind_of(__u64 word) { return word >> 56 & 7; }
static inline __u64 script_function(__u64 word) { return word << 8 >> 8; }

// How far from the sampled instruction a script's function still counts as the sampled one.
enum { SCRIPT_LEAF_FRAMES = 3 };

enum { PYTHON_TAIL_WORDS = 4 };

// Before 3.12 code has no version. What is freed and made anew gets the same addresses, so the ends
// of its names are hashed.
static inline __u64 python_tail_address(__u64 text, __u64 header_bytes, __u64 length) {
  return text + header_bytes + length - PYTHON_TAIL_WORDS * sizeof(__u64);
}
static inline __u64 python_text_check(__u64 length, const __u64* tail) {
  return hash_add(hash_add(hash_add(hash_add(length, tail[0]), tail[1]), tail[2]), tail[3]);
}
// `name` and `file` are such checks, or else `name` is the version.
static inline __u32 python_code_check(__u64 lines, __u32 first_line, __u64 name, __u64 file) {
  return hash_add(hash_add(hash_add(lines, first_line), name), file);
}
