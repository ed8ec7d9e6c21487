// SPDX-License-Identifier: MIT OR GPL-2.0-only
// One step out of a frame in HotSpot's code cache.
#pragma once

#include "bpfsamp/runtimes/jit_access.h"

enum {
  HOTSPOT_SENDER_SLOT = 8,  // Below an interpreted frame's fp.
  HOTSPOT_METHOD_SLOT = 24,
  HOTSPOT_MAX_BYTECODE = 1 << 16,
  HOTSPOT_MAX_HOPS = 16,
  HOTSPOT_FREE_SEGMENT = 0xff,
  HOTSPOT_LOOK_BACK = 24,  // From the end of a prologue to where it has moved sp.
};

STEP_INLINE void hotspot_read_process(struct jit_walk* walk, const struct hotspot_layout* layout) {
  struct hotspot_process* process = &walk->hotspot;
  __u64 list = walk->anchor + layout->heaps;
  __u64 count = 1;
  if (layout->has_heap_list) {
    list = jit_word(walk, list);
    count = jit_int(walk, list + layout->list_length);
    list = jit_word(walk, list + layout->list_data);
  }
  for (__u64 i = 0; i < CODE_HEAPS; ++i) {
    __u64 is_there = (__u64)((__s64)(i - count) >> 63);
    STEP_OPAQUE(is_there);
    jit_copy(walk, &walk->copy, JIT_COPY_BYTES, jit_word(walk, list + i * 8) & is_there);
    struct code_heap* heap = &process->heaps[i];
    heap->low = JIT_COPIED(walk, words, layout->heap_low);
    heap->size = JIT_COPIED(walk, words, layout->heap_high) - heap->low;
    heap->map = JIT_COPIED(walk, words, layout->heap_map);
    heap->shift = JIT_COPIED(walk, ints, layout->heap_shift) % 64;
    STEP_OPAQUE(i);
  }
  process->collections_at =
      jit_word(walk, walk->anchor + layout->collector) + layout->collector_runs;
  const __u64 queue = jit_word(walk, walk->anchor + layout->interpreter);
  process->interpreter = jit_word(walk, queue + layout->queue_start);
  process->interpreter_size = jit_int(walk, queue + layout->queue_size);
}

// 0 if none holds the address.
STEP_INLINE __u64 hotspot_blob(struct jit_walk* walk, const struct hotspot_layout* layout,
                               __u64 pc) {
  __u64 index = 0;
  for (__u64 i = 1; i < CODE_HEAPS; ++i) {
    const struct code_heap* heap = &walk->hotspot.heaps[i];
    __u64 is_inside = ~(pc - heap->low) & (pc - heap->low - heap->size);
    STEP_OPAQUE(is_inside);
    index |= i * (is_inside >> 63);
  }
  STEP_OPAQUE(index);
  const struct code_heap* heap = &walk->hotspot.heaps[index % CODE_HEAPS];
  if (pc - heap->low >= heap->size) return 0;
  __u64 segment = (pc - heap->low) >> heap->shift;
  for (int hops = 0; hops < HOTSPOT_MAX_HOPS; ++hops) {
    __u8 back;
    jit_copy(walk, &back, sizeof(back), heap->map + segment);
    if (back == 0) return heap->low + (segment << heap->shift) + layout->heap_block_bytes;
    if (back == HOTSPOT_FREE_SEGMENT) break;
    segment -= back;
    STEP_OPAQUE(hops);
  }
  return 0;
}

STEP_INLINE void hotspot_read_blob(struct jit_walk* walk, const struct hotspot_layout* layout,
                                   struct script_site* site) {
  const __u64 blob = hotspot_blob(walk, layout, walk->pc);
  jit_copy(walk, &walk->copy, layout->nmethod_bytes % JIT_COPY_BYTES, blob);
  const __u32 offset = walk->pc - blob;
  const __u32 code =
      JIT_COPIED(walk, ints, layout->blob_code) - (__u32)blob * layout->has_code_pointer;
  const __s16 words = (__s16)JIT_COPIED(walk, shorts, layout->blob_frame_size);
  site->frame_words = words & ~(words >> 15);
  site->is_prologue =
      walk->is_leaf &
      (__u32)(offset - code - (__s16)JIT_COPIED(walk, shorts, layout->blob_frame_complete)) >> 31;
  site->original_pc_word = 0;
  site->function = script_tag(SCRIPT_STUB) | blob;
  site->check = 0;
  if (JIT_COPIED(walk, shorts, layout->blob_header_size) != layout->nmethod_bytes) return;
  site->function = script_tag(SCRIPT_COMPILED) | blob;
  site->check = JIT_COPIED(walk, ints, layout->nmethod_id);
  // The only calls that return among its stubs are those that were turned to the handler.
  if (offset + 1 >= JIT_COPIED(walk, ints, layout->nmethod_stubs))
    site->original_pc_word = JIT_COPIED(walk, ints, layout->nmethod_original_pc) / 8 + 1;
}

// Of the names of a method and its class, which have random hashes. 0 if it is no method.
STEP_INLINE __u32 hotspot_method_check(struct jit_walk* walk, const struct hotspot_layout* layout,
                                       __u64 const_method) {
  jit_copy(walk, &walk->copy, layout->const_bytes % JIT_COPY_BYTES, const_method);
  const __u64 pool = JIT_COPIED(walk, words, layout->const_pool);
  const __u64 index = JIT_COPIED(walk, shorts, layout->const_name);
  const __u64 name = jit_word(walk, jit_word(walk, pool + layout->pool_bytes + index * 8) & ~1ULL);
  const __u64 holder = jit_word(walk, pool + layout->pool_holder);
  const __u64 class_name = jit_word(walk, jit_word(walk, holder + layout->class_name));
  if (!class_name) return 0;
  return hash_add(hash_add(0, name & layout->symbol_mask), class_name & layout->symbol_mask) | 1;
}

// While a frame is being built, r13 has the caller's sp.
STEP_INLINE int hotspot_leave_entry(struct jit_walk* walk, __u64 sender_sp) {
  walk->frame.function = script_tag(SCRIPT_UNBUILT);
  const __u64 top = jit_stack(walk, walk->sp);
  const __u64 popped = jit_register(walk, JIT_AX);
  if (walk->fp - walk->sp < sender_sp - walk->sp) {
    if (!jit_return(walk, walk->fp + 8, 1)) return 0;
  } else {
    const int is_on_top = jit_top_is_code(walk);
    const __u64 below_fp = jit_stack(walk, walk->sp + 8);
    walk->pc = (is_on_top ? top : top == walk->fp ? below_fp : popped) - 1;
  }
  walk->sp = sender_sp;
  return 1;
}

STEP_INLINE int hotspot_leave_interpreter(struct jit_walk* walk,
                                          const struct hotspot_layout* layout) {
  const __u64 fp = walk->fp;
  const __u64 bytecode =
      walk->is_leaf ? jit_register(walk, JIT_R13) : jit_stack(walk, fp - layout->bytecode_slot);
  if (walk->is_leaf && bytecode - walk->sp < HOTSPOT_MAX_BYTECODE)
    return hotspot_leave_entry(walk, bytecode);
  if (fp - HOTSPOT_METHOD_SLOT < walk->sp) return 0;
  const __u64 method = jit_stack(walk, fp - HOTSPOT_METHOD_SLOT);
  struct script_site* site = jit_site_for(walk, method, walk->is_leaf);
  if (!site->function) {
    const __u64 const_method = jit_word(walk, method + layout->method_const);
    site->check = hotspot_method_check(walk, layout, const_method);
    if (!site->check) return 0;
    site->function = script_tag(SCRIPT_INTERPRETED) | const_method;
  }
  walk->frame.function = site->function;
  walk->frame.check = site->check;
  walk->frame.position = bytecode - site->function;
  const __u64 sender_sp = jit_stack(walk, fp - HOTSPOT_SENDER_SLOT);
  if (!jit_return(walk, fp + 8, 1) || sender_sp < walk->sp) return 0;
  walk->sp = sender_sp;
  return 1;
}

// How many words lie below the return address of a compiled method at any instruction. Until they
// are more than one, rbp is still the caller's.
STEP_INLINE __u64 hotspot_leaf_depth(struct jit_walk* walk, const struct script_site* site) {
  enum { PUSH_FP = 0x55, POP_FP = 0x5d, RET = 0xc3 };
  const __u64 whole = site->frame_words - 1;
  const __u64 next = jit_word(walk, walk->pc);
  if (site->is_prologue) {
    enum { SUB_SP = 0xec8148, ANY_WIDTH = 0xfffdff };
    __u64 has_not_moved = 1;
    jit_copy(walk, &walk->copy, HOTSPOT_LOOK_BACK, walk->pc - HOTSPOT_LOOK_BACK);
    const __u8* before = walk->copy.bytes;
    __u32 last = 0;
    for (int i = 0; i < HOTSPOT_LOOK_BACK - 1; ++i) {
      last = last >> 8 | (__u32)before[i] << 16;
      __u64 differs = (last & ANY_WIDTH) ^ SUB_SP;
      STEP_OPAQUE(differs);
      has_not_moved &= -differs >> 63;
      STEP_OPAQUE(i);
    }
    if (!has_not_moved) return whole;
    last = last >> 8 | (__u32)before[HOTSPOT_LOOK_BACK - 1] << 16;
    const int goes_on = (next & ANY_WIDTH) == SUB_SP || jit_sets_fp(next);
    return goes_on && (last >> 16 == PUSH_FP || jit_sets_fp(last));
  }
  if ((__u8)next == POP_FP) return 1;
  // After that come a poll for a safepoint, in one of its forms, and the return.
  enum { COMPARE_SP = 0x3b49, JUMP_ABOVE = 0x870f, TEST_PAGE = 0x0585, LOAD_PAGE = 0x978b4d };
  const __u64 kTestAndReturn = 0xc3028541;
  const int returns =
      (__u8)next == RET || ((__u16)next == COMPARE_SP && (next >> 16 & 0x3f) == 0x27) ||
      (((__u16)next == JUMP_ABOVE || (__u16)next == TEST_PAGE) && (__u8)(next >> 48) == RET) ||
      (__u32)next == kTestAndReturn ||
      ((next & 0xffffff) == LOAD_PAGE && jit_int(walk, walk->pc + 7) == kTestAndReturn);
  return returns ? 0 : whole;
}

STEP_INLINE int hotspot_leave_blob(struct jit_walk* walk, const struct hotspot_layout* layout) {
  struct script_site* site = jit_site_for(walk, walk->pc, walk->is_leaf);
  if (!site->function) hotspot_read_blob(walk, layout, site);
  walk->frame.function = site->function;
  walk->frame.check = site->check;
  __u64 slot = walk->sp + (site->frame_words - 1) * 8ULL;
  int has_saved_fp = 1;
  if (site->frame_words < 2) {
    // Dispatch stubs and adapters have no frame. The others keep a frame pointer.
    slot = walk->fp + 8;
    if (walk->is_leaf) {
      if (jit_sets_fp(jit_int(walk, walk->pc))) {
        slot = walk->sp + 8;
      } else if (jit_top_is_code(walk)) {
        slot = walk->sp;
        has_saved_fp = 0;
      }
    }
  } else if (walk->is_leaf) {
    const __u64 depth = hotspot_leaf_depth(walk, site);
    slot = walk->sp + depth * 8;
    has_saved_fp = depth != 0 && !site->is_prologue;
  } else if (site->original_pc_word) {
    walk->frame_pc = jit_stack(walk, walk->sp + (site->original_pc_word - 1) * 8ULL) - 1;
  }
  walk->frame.position = walk->frame_pc - site->function;
  return jit_return(walk, slot, has_saved_fp);
}

// False if the walk ends here. The frame is known even then.
STEP_INLINE int hotspot_step(struct jit_walk* walk, const struct hotspot_layout* layout) {
  if (!walk->hotspot.interpreter_size) hotspot_read_process(walk, layout);
  if (!walk->collections) walk->collections = jit_int(walk, walk->hotspot.collections_at) + 1ULL;
  return walk->pc - walk->hotspot.interpreter < walk->hotspot.interpreter_size
             ? hotspot_leave_interpreter(walk, layout)
             : hotspot_leave_blob(walk, layout);
}
