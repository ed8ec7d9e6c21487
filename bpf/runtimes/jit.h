// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Takes the native walk through the frames of HotSpot and V8.
#pragma once

#include "../stack_window.h"
#include "bpfsamp/runtimes/hotspot_step.h"
#include "bpfsamp/runtimes/v8_step.h"
#include "sites.h"

#define WALKS_JIT (IS_X86 && HAS_SCRIPTS)

// What the innermost word of the stack is.
enum { TOP_IS_WANTED = 1, TOP_IS_CODE = 2, TOP_IS_DATA = 4 };

STEP_INLINE struct scratch* scratch_of(struct jit_walk* walk) {
  return (struct scratch*)((char*)walk - offsetof(struct scratch, script.jit));
}

STEP_INLINE void jit_copy(struct jit_walk* walk, void* to, __u32 size, __u64 address) {
  bpf_probe_read_user(to, size, (const void*)address);
}

__noinline __u64 far_stack_word(__u32 scratch_index, __u64 address) {
  if (!WALKS_JIT) return 0;
  struct scratch* scratch = scratch_at(scratch_index);
  // The slots of one frame are read in any order.
  const __u64 low = address & ~(__u64)(STACK_PAGE - 1);
  if (!scratch ||
      !move_window(scratch,
                   scratch->script.jit.sp - low <= address - low ? scratch->script.jit.sp : low,
                   address))
    return 0;
  return window_word(scratch, address - scratch->walk.window_start);
}

STEP_INLINE __u64 jit_stack(struct jit_walk* walk, __u64 address) {
  const struct scratch* scratch = scratch_of(walk);
  const __u64 offset = address - scratch->walk.window_start;
  if (offset < scratch->walk.window_size) return window_word(scratch, offset);
  return far_stack_word(scratch->record.scratch, address);
}

STEP_INLINE __u64 jit_register(struct jit_walk* walk, enum jit_register which) {
  return user_registers(bpf_get_current_task_btf())->words[which];
}

static __always_inline bool is_jit_code(const struct scratch* scratch, __u64 address) {
  const __u64 to_code = scratch->walk.mapping.to_code;
  return !to_code || address + to_code - scratch->script.builtins < scratch->script.builtins_bytes;
}

// A search of the mappings would not fit on the BPF stack here. So try_jit_step() does that, and
// the step is taken again.
STEP_INLINE int jit_top_is_code(struct jit_walk* walk) {
  struct script_state* script = &scratch_of(walk)->script;
  script->top |= TOP_IS_WANTED;
  return !(script->top & TOP_IS_DATA);
}

// What must be read is at an instruction of its own, or may not be what it seems.
STEP_INLINE struct script_site* jit_site_for(struct jit_walk* walk, __u64 key, __u64 must_read) {
  scratch_of(walk)->script.is_site_unique = must_read;
  return recall_site(scratch_of(walk), key, must_read);
}

// Names are read from the living process. A new function cannot wait long, and a new line longer.
static __always_inline void hurry_names(struct scratch* scratch, const struct script_frame* frame) {
  __u32 mark;
  __u32* told = told_function(scratch, frame->function, frame->check, &mark);
  scratch->wants_wake |= *told ^ mark;
  *told = mark;
}

__noinline int begin_jit_walk(__u32 scratch_index) {
  enum { WAKE_GAPS_FOR_LINES = 16 };
  if (!WALKS_JIT) return 0;
  struct scratch* scratch = scratch_at(scratch_index);
  const struct runtime* runtime = scratch ? runtime_of(scratch, ROLE_JIT) : NULL;
  if (!runtime) return 0;
  struct script_state* script = &scratch->script;
  const __u64 now = bpf_ktime_get_ns();
  begin_sites(scratch, now);
  scratch->wants_wake |=
      (settings.wake_gap_ns * WAKE_GAPS_FOR_LINES - (now - scratch->last_wake)) >> 63;
  script->jit.anchor = runtime_anchor(scratch->record.runtimes[ROLE_JIT]);
  script->top = 0;
  script->jit.hotspot.interpreter_size &=
      ~all_ones_unless_zero(script->jit_epoch ^ scratch->record.epoch);
  script->jit_epoch = scratch->record.epoch;
  const __u64 is_v8 = ~all_ones_unless_zero(runtime->kind ^ RUNTIME_V8);
  script->is_hotspot = ~is_v8;
  script->builtins = runtime->anchor + (runtime->v8.builtins_start & is_v8);
  script->builtins_bytes = runtime->v8.builtins_bytes & is_v8;
  return 0;
}

static __always_inline void begin_jit_walk_if_any(struct scratch* scratch) {
  scratch->script.builtins = 0;
  if (scratch->record.runtimes[ROLE_JIT]) begin_jit_walk(scratch->record.scratch);
}

// In the latest mapping.
__noinline int jit_step(__u32 scratch_index) {
  if (!WALKS_JIT) return STEP_STOP;
  struct scratch* scratch = scratch_at(scratch_index);
  const struct runtime* runtime = scratch ? runtime_of(scratch, ROLE_JIT) : NULL;
  if (!runtime) return STEP_STOP;
  struct walk_state* walk = &scratch->walk;
  struct jit_walk* jit = &scratch->script.jit;
  jit->pc = jit->frame_pc = walk->pc;
  jit->sp = walk->sp;
  jit->fp = walk->fp;
  jit->is_leaf = ~all_ones_unless_zero(walk->next_word ^ walk->first_word);
  jit->is_builtin = walk->mapping.to_code;
  jit->frame = (struct script_frame){.function = script_tag(SCRIPT_STUB)};
  scratch->script.is_site_fresh = 0;
  const bool goes_on = runtime->kind == RUNTIME_V8 ? v8_step(jit, &runtime->v8)
                                                   : hotspot_step(jit, &runtime->hotspot);
  scratch->script.goes_on = goes_on;
  if (FRESH(scratch->script.top) == TOP_IS_WANTED) return STEP_ON;
  push_frame(scratch, FRESH(jit->frame_pc) + FRESH(jit->is_builtin));
  push_script_frame(scratch, jit->frame.function, jit->frame.position, jit->frame.check);
  if (FRESH(scratch->script.is_site_fresh)) {
    hurry_names(scratch, &jit->frame);
    if (!scratch->script.is_site_unique) remember_site(scratch_index);
  }
  scratch->record.flags |= RECORD_UNLOCATED;
  walk->last_word += sizeof(struct script_frame) / 8;
  walk->pc = jit->pc;
  walk->sp = jit->sp;
  walk->fp = jit->fp;
  walk->bx_at = 0;
  walk->is_unproven = true;
  return FRESH(scratch->script.goes_on) ? STEP_ON : stop(scratch, WALK_NO_RULE);
}

// Goes on for as long as the frames are those of compiled functions that need not be read again,
// and lie within the window. V8's have no size, and keep frame pointers.
__noinline int quick_jit_steps(__u32 scratch_index) {
  if (!WALKS_JIT) return 0;
  struct scratch* scratch = scratch_at(scratch_index);
  if (!scratch || scratch->script.jit.follows_leaf) return 0;
  volatile struct walk_state* walk = &scratch->walk;
  if (walk->next_word + QUICK_SCRIPT_FRAMES >= walk->last_word) return 0;
#pragma nounroll
  for (__u32 i = 0; i < QUICK_SCRIPT_FRAMES; ++i) {
    const __u64 pc = walk->pc;
    const __u64 tag = site_tag(scratch, pc);
    const struct script_site* site = find_site(scratch, tag);
    const __u64 has_size = all_ones_unless_zero(site->frame_words);
    const __u64 slot =
        ((walk->sp + (site->frame_words - 1) * 8ULL) & has_size) | ((walk->fp + 8) & ~has_size);
    const __u64 offset = slot - 8 - walk->window_start;
    const __u64 is_outside = (offset | (slot - walk->sp) | (walk->window_size - 9 - offset)) >> 63;
    if (must_be_read(scratch, site, tag) | site->original_pc_word | is_outside | slot % 8 |
        ((script_kind_of(site->function) ^ SCRIPT_COMPILED) |
         (scratch->script.is_hotspot & (site->frame_words - 2ULL) >> 63)))
      break;
    const __u64 caller = window_word(scratch, offset + 8);
    if (!caller) break;
    push_frame(scratch, pc);
    push_script_frame(scratch, site->function, (pc - site->function) & has_size, site->check);
    walk->last_word += sizeof(struct script_frame) / 8;
    walk->fp = window_word(scratch, offset);
    walk->pc = caller - 1;
    walk->sp = slot + 8;
  }
  return 0;
}

enum { NOT_JIT_CODE = STEP_STOP + 1 };

// Gives a step, or that.
static __always_inline int try_jit_step(struct scratch* scratch) {
  struct script_state* script = &scratch->script;
  const bool wants_top = script->top == TOP_IS_WANTED;
  __u64 address = wants_top ? user_word(scratch->walk.sp) : scratch->walk.pc;
  OPAQUE(address);
  // That may be any number, which must not pass for a file that the sample has met.
  const __u64 unknown = scratch->record.unknown_file.address;
  const bool is_code = find_mapping(scratch, address) && is_jit_code(scratch, address);
  scratch->record.unknown_file.address = unknown;
  if (FRESH(script->top) != TOP_IS_WANTED)
    return is_code ? jit_step(scratch->record.scratch) : NOT_JIT_CODE;
  script->top = is_code ? TOP_IS_CODE : TOP_IS_DATA;
  return STEP_ON;
}
