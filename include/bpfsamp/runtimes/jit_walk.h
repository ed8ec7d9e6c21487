// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The state of a walk through a JIT's frames, on x86-64.
#pragma once

#include "bpfsamp/runtimes/script_frame.h"

enum { CODE_HEAPS = 4, JIT_COPY_BYTES = 512 };

struct code_heap {
  __u64 low;
  __u64 size;
  __u64 map;  // For each segment, how many to go back towards the start of its block.
  __u64 shift;
};

struct hotspot_process {
  __u64 interpreter;
  __u64 interpreter_size;  // 0 until all this has been read.
  __u64 collections_at;
  struct code_heap heaps[CODE_HEAPS];
};

struct jit_walk {
  // A step moves these to the caller.
  __u64 pc;
  __u64 sp;
  __u64 fp;
  __u64 is_leaf;
  __u64 follows_leaf;  // One without a frame.
  __u64 is_builtin;    // pc lies in the runtime's file.
  __u64 anchor;
  __u64 collections;  // HotSpot's count of them, plus 1; 0 until read. Each may free code.
  // What it has found.
  __u64 frame_pc;
  struct script_frame frame;
  struct script_site site;
  struct hotspot_process hotspot;
  union {
    __u8 bytes[JIT_COPY_BYTES];
    __u16 shorts[JIT_COPY_BYTES / 2];
    __u32 ints[JIT_COPY_BYTES / 4];
    __u64 words[JIT_COPY_BYTES / 8];
  } copy;
};
