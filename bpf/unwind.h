// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Walks the user stack with the taught rules.
#pragma once

#include "arch.h"
#include "known_stacks.h"
#include "mappings.h"
#include "quick_walk.h"
#include "return_probes.h"
#include "ring.h"
#include "rules.h"
#include "runtimes/jit.h"
#include "runtimes/python.h"
#include "stack_copy.h"

enum {
  RESTART_BYTES = 4096,
};

static __always_inline enum step ask(struct scratch* scratch) {
  scratch->walk.ask = true;
  return STEP_STOP;
}

static __always_inline enum step stop_at(struct scratch* scratch, __u64 frame, enum walk_end why) {
  push_frame(scratch, frame);
  return stop(scratch, why);
}

// On x86 outermost frames are marked, and a return address of 0 is met amid a switch of stacks.
static __always_inline enum walk_end end_at_zero(bool is_assumed) {
  return HAS_LINK_REGISTER && !is_assumed ? WALK_COMPLETE : WALK_NO_RULE;
}

// Null if userspace must be asked.
static __always_inline const struct unwind_rule* rule_for(const struct scratch* scratch,
                                                          __u64 frame) {
  const struct code_caches* caches = element(&code_caches, 0);
  if (!caches) return NULL;
  const __u64 in_file = all_ones_unless_zero(scratch->walk.mapping.to_code);
  const struct unwind_rule* rule = find_rule(
      caches, (frame & in_file) | (generated_code_key(scratch->record.image, frame) & ~in_file));
  if (rule && rule->kind != RULE_ASK) return rule;
  if (in_file) return NULL;
  // Most generated code keeps frame pointers, and is taught no rules.
  __u64 is_32_bit = ~all_ones_unless_zero(scratch->walk.stack_top >> 32);
  OPAQUE(is_32_bit);
  return &caches->generated_code_rules[is_32_bit & 1];
}

// Code that a forked child has not run yet cannot be read, and gets the benefit of the doubt.
static __always_inline bool may_follow_call(__u64 pc) {
  __u64 bytes;
  return bpf_probe_read_user(&bytes, sizeof(bytes), (const void*)(pc + 1 - sizeof(bytes))) != 0 ||
         ends_in_call(bytes);
}

// The value of a rule's base register. False if it is not known in this frame.
static __always_inline bool load_base_register(const struct walk_state* walk,
                                               const struct unwind_rule* rule, bool is_caller,
                                               __u64* value) {
  if (is_caller && rule->kind != RULE_GOROUTINE &&
      (rule->kind != RULE_SCRATCH || walk->is_interrupted)) {
    if (rule->base_register != REG_BX || !walk->bx_at) return false;
    if (walk->bx_at != BX_IN_REGISTER)
      return bpf_probe_read_user(value, sizeof(*value), (const void*)walk->bx_at) == 0;
  }
  const __u64* words = user_registers(bpf_get_current_task_btf())->words;
  __u64 address = (__u64)words;
  OPAQUE(address);
  return bpf_probe_read_kernel(value, sizeof(*value),
                               (const void*)(address + rule->base_register * 8ULL)) == 0;
}

// Once the scheduler has put the goroutine aside, morestack is the outermost frame.
static __always_inline enum step resume_goroutine(struct scratch* scratch, __u64 g,
                                                  __u64 curg_offset) {
  enum { MORESTACK_BYTES = 512 };
  struct walk_state* walk = &scratch->walk;
  const __u64 thread = user_word(g + G_THREAD);
  if (!thread) return stop(scratch, WALK_NO_RULE);
  const __u64 goroutine = user_word(thread + curg_offset);
  const __u64 pc = user_word(goroutine + G_SAVED_PC);
  const __u64 callee = pc + (__s32)user_word(pc - 4);
  if (callee - walk->pc + MORESTACK_BYTES > 2 * MORESTACK_BYTES)
    return stop(scratch, WALK_COMPLETE);
  walk->pc = pc - 1;
  walk->sp = user_word(goroutine + G_SAVED_SP);
  return STEP_ON;
}

// One frame by any rule, with whatever lookups and copies it takes.
static __always_inline enum step general_step(struct scratch* scratch, bool is_caller) {
  struct walk_state* walk = &scratch->walk;
  struct unwind_rule rule = {
      .cfa_offset = 16, .return_slot = -8, .fp_slot = -16, .kind = RULE_GUESS};
  if (HAS_BACK_CHAIN)
    rule = (struct unwind_rule){.return_slot = 16, .fp_slot = SLOT_UNSAVED, .kind = RULE_STORED};
  __u64 frame = walk->pc;
  if (!walk->blind) {
    if (!find_mapping(scratch, walk->pc)) return ask(scratch);
    frame = code_in_mapping(scratch, walk->pc);
    const struct unwind_rule* found = rule_for(scratch, frame);
    if (!found) return ask(scratch);
    if (IS_X86 && walk->is_unproven && !is_entered_without_call(found) &&
        !may_follow_call(walk->pc))
      return stop(scratch, WALK_NO_RULE);
    rule = *found;
    if (is_caller) remember_call_site(scratch, frame, found);
  }
  if (rule.kind == RULE_ROOT || (rule.kind == RULE_GUESS && walk->fp == 0)) {
    return stop_at(scratch, frame, WALK_COMPLETE);
  }
  if (rule.kind == RULE_STOP) return stop_at(scratch, frame, WALK_NO_RULE);

  const bool large =
      HAS_LINK_REGISTER && (rule.kind == RULE_LARGE_SP || rule.kind == RULE_LARGE_FP);
  const bool by_sp = (large && rule.kind == RULE_LARGE_SP) || rule.kind == RULE_SP ||
                     rule.kind == RULE_STORED || rule.kind == RULE_SIGNAL;
  const __u64 word_mask = ~0ULL >> (IS_X86 ? (rule.is_32_bit & 1) * 32 : 0);
  __u64 base = by_sp ? walk->sp : walk->fp;
  if (IS_X86 && rule.kind >= RULE_REGISTER) {
    __u64 value;
    if (!load_base_register(walk, &rule, is_caller, &value)) return ask(scratch);
    if (rule.kind == RULE_GOROUTINE) {
      push_frame(scratch, frame);
      return resume_goroutine(scratch, value, rule.cfa_offset);
    }
    if (rule.kind == RULE_CLONE && value == 0) return stop_at(scratch, frame, WALK_COMPLETE);
    base = rule.kind == RULE_CLONE ? walk->sp : value & word_mask;
  }
  const bool indirect = rule.kind == RULE_REALIGN || rule.kind == RULE_SIGNAL;
  const bool in_link = HAS_LINK_REGISTER && rule.return_slot == SLOT_UNSAVED;
  __u64 cfa = base + rule.cfa_offset;
  if (HAS_LINK_REGISTER && by_sp && walk->sp & INEXACT_SP) {
    if (rule.kind != RULE_SP || rule.return_slot != rule.fp_slot + 8) return ask(scratch);
    cfa = walk->fp - rule.fp_slot;
  } else if (rule.kind == RULE_STORED) {
    __u64 stored;
    if (bpf_probe_read_user(&stored, sizeof(stored), (const void*)cfa) != 0) {
      return stop_at(scratch, frame, WALK_UNREADABLE_STACK);
    }
    if (HAS_BACK_CHAIN && stored == 0) return stop_at(scratch, frame, WALK_COMPLETE);
    cfa = (stored & word_mask) + rule.addend;
  }
  const __u64 origin = indirect || large ? base : cfa;
  const __u64 return_at = in_link ? walk->sp : origin + rule.return_slot;
  const __u64 loses_fp = IS_X86 ? ~all_ones_unless_zero(rule.fp_slot - SLOT_LOST) : 0;
  const __u64 fp_at = rule.fp_slot == SLOT_UNSAVED
                          ? return_at
                          : origin + (rule.fp_slot & ~loses_fp) + (rule.return_slot & loses_fp);
  const __u64 cfa_at = indirect ? cfa : return_at;
  __u64 low = return_at < fp_at ? return_at : fp_at;
  __u64 high = return_at < fp_at ? fp_at : return_at;
  if (cfa_at < low) low = cfa_at;
  if (cfa_at > high) high = cfa_at;
  if (in_link && walk->link == 0) return ask(scratch);
  if (low - walk->window_start >= walk->window_size ||
      high - walk->window_start >= walk->window_size) {
    if (!move_window(scratch, low, high)) {
      return stop_at(scratch, frame,
                     rule.origin == RULE_FROM_TABLE ? WALK_UNREADABLE_STACK : WALK_NO_RULE);
    }
    undo_return_probes(scratch, bpf_get_current_task_btf(), FRAME_WORDS, walk->window_start,
                       walk->window_size);
  }
  if (indirect) cfa = window_word(scratch, cfa_at - walk->window_start) & word_mask;
  const bool may_be_empty = in_link || (HAS_BACK_CHAIN && !is_caller);
  // Signal handlers and Go may switch stacks. Other callers lie above.
  if (rule.kind != RULE_SIGNAL && rule.kind != RULE_GUESS && cfa < walk->sp + !may_be_empty) {
    return rule.origin == RULE_FROM_TABLE ? ask(scratch) : stop_at(scratch, frame, WALK_NO_RULE);
  }

  push_frame(scratch, frame);
  __u64 caller = in_link ? walk->link : window_word(scratch, return_at - walk->window_start);
  caller &= RETURN_ADDRESS_MASK & word_mask;
  const bool is_assumed = rule.origin == RULE_ASSUMED;
  if (caller == 0)
    return stop(scratch,
                !is_assumed && rule.kind == RULE_GUESS ? WALK_COMPLETE : end_at_zero(is_assumed));
  if (rule.fp_slot != SLOT_UNSAVED) {
    // No frame can be found through a lost one.
    walk->fp =
        (window_word(scratch, fp_at - walk->window_start) & word_mask & ~loses_fp) - loses_fp;
  }
  walk->pc = caller - (rule.kind != RULE_SIGNAL);
  walk->sp = cfa;
  walk->link = 0;
  if (IS_X86) {
    const __u64 is_saved = all_ones_unless_zero(rule.bx_slot - SLOT_UNSAVED);
    walk->bx_at = (walk->bx_at & ~is_saved) |
                  ((origin + rule.bx_slot) & is_saved & all_ones_unless_zero(rule.bx_slot));
    walk->is_unproven =
        (rule.origin & RULE_DERIVED) | (1 + all_ones_unless_zero(rule.kind ^ RULE_SCRATCH));
    walk->is_interrupted |= 1 + all_ones_unless_zero(rule.kind ^ RULE_SIGNAL);
  }
  return STEP_ON;
}

// Without room for stack bytes, a walk that would ask goes on by frame pointers. A guess is small
// and can be counted here; userspace checks it.
static __always_inline enum step guess_unless_room(struct scratch* scratch) {
  struct walk_state* walk = &scratch->walk;
  const __u64 backlog = userspace_backlog(scratch);
  if (backlog < settings.ring_bytes / 2) {
    walk->room = (settings.ring_bytes / 2 - backlog) / 2;
    return STEP_STOP;
  }
  walk->first_guess = walk->next_word;
  walk->blind = true;
  scratch->record.flags |= RECORD_UNLOCATED;
  return STEP_ON;
}

static long walk_frames(__u32 round, struct scratch** call) {
  struct scratch* scratch = *call;
  volatile struct walk_state* walk = &scratch->walk;
  if (walk->next_word >= walk->last_word) return stop(scratch, WALK_TOO_DEEP);
  if (WALKS_JIT && scratch->script.builtins && !walk->blind) {
    const int step = try_jit_step(scratch);
    if (step == STEP_ON && walk->next_word != walk->first_word)
      quick_jit_steps(scratch->record.scratch);
    if (step != NOT_JIT_CODE) return step & STEP_STOP;
  }
  if (general_step(scratch, walk->next_word != walk->first_word) == STEP_STOP)
    return walk->ask && !walk->blind ? guess_unless_room(scratch) : STEP_STOP;
  if (walk->blind) return STEP_ON;
  if (KNOWS_STACKS && round == 0 && !has_runtime(scratch) && recognize_callers(scratch))
    return stop(scratch, WALK_COMPLETE);
  if (walk->next_word + FRAMES_PER_CALL >= walk->last_word) return STEP_ON;
  if (quick_steps(scratch)) return stop(scratch, WALK_COMPLETE);
  return walk->pc + 1 == 0 ? stop(scratch, end_at_zero(false)) : STEP_ON;
}

// Goes on from scratch->walk's registers.
static __always_inline void walk_user_stack(struct scratch* scratch) {
  struct walk_state* walk = &scratch->walk;
  const __u64 first_pc = walk->pc, first_sp = walk->sp, first_fp = walk->fp;
  walk->first_word = walk->next_word;
  walk->last_word = walk->next_word + MAX_USER_FRAMES;
  walk->window_size = 0;
  walk->bx_at = BX_IN_REGISTER;
  walk->blind = walk->ask = walk->is_unproven = walk->is_interrupted = false;
  if (WALKS_JIT) begin_jit_walk_if_any(scratch);
  bpf_loop(MAX_USER_FRAMES + 4, walk_frames, &scratch, 0);

  // Only a walk from the innermost frame knows all registers. But a JIT's frames are best read now.
  if (walk->ask && !walk->blind && walk->sp - first_sp < RESTART_BYTES &&
      walk->last_word == walk->first_word + MAX_USER_FRAMES) {
    walk->pc = first_pc;
    walk->sp = first_sp;
    walk->fp = first_fp;
    walk->next_word = walk->first_word;
    walk->is_unproven = false;
  }
  scratch->record.user_frames = walk->next_word - walk->first_word;
  scratch->record.guessed_frames = walk->blind ? walk->next_word - walk->first_guess : 0;
  if (HAS_SCRIPTS && scratch->record.runtimes[ROLE_INTERPRETER])
    walk_python(scratch->record.scratch, MAX_USER_FRAMES);
  if (FRESH(walk->ask) && !FRESH(walk->blind)) hand_over(scratch->record.scratch, walk->room);
  if (!walk->ask && scratch->record.walk_end == WALK_COMPLETE) walk->last_top = walk->sp;
  if (KNOWS_STACKS && walk->first.pc) {
    walk->first.callers_hash = scratch->record.hash;
    scratch->record.hash = hash_add(scratch->record.hash, walk->first.inner_hash);
  }
}

static long step_to_script_leaf(__u32 round, struct scratch** call) {
  struct scratch* scratch = *call;
  return try_jit_step(scratch) != STEP_ON ||
         (scratch->walk.next_word != scratch->walk.first_word &&
          script_kind_of(scratch->script.jit.frame.function) >= SCRIPT_COMPILED);
}

// For a query that names the sampled code and has no stacks: the script's innermost function. A
// JIT's may lie beyond a stub or two.
static __always_inline void find_script_leaf(struct scratch* scratch) {
  struct walk_state* walk = &scratch->walk;
  const __u32 index = scratch->record.scratch;
  if (WALKS_JIT && scratch->record.runtimes[ROLE_JIT] && !scratch->frame.inputs[INPUT_KERNEL]) {
    const struct registers* regs = user_registers(bpf_get_current_task_btf());
    walk->pc = regs->words[REG_IP];
    walk->sp = regs->words[REG_SP];
    walk->fp = regs->words[REG_FP];
    walk->first_word = walk->next_word;
    walk->window_size = walk->last_top = 0;
    walk->stack_top = ~0ULL;
    begin_jit_walk(index);
    bpf_loop(SCRIPT_LEAF_FRAMES + 2, step_to_script_leaf, &scratch, 0);
    scratch->record.user_frames = walk->next_word - walk->first_word;
  }
  if (scratch->record.runtimes[ROLE_INTERPRETER]) walk_python(index, SCRIPT_LEAF_FRAMES);
}
