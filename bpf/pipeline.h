// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The way of one sample: scope > filter > key > stack > count. Each step costs more than the one
// before, and runs only if that one let the sample pass. It is all inlined, since a return is slow
// where the kernel guards against speculation.
#pragma once

#include "repeats.h"
#include "stacks.h"
#include "table.h"
#include "texts.h"
#include "vectors.h"
#include "verdicts.h"

enum admission { OUT_OF_SCOPE, IN_SCOPE, UNKNOWN_CGROUP };

static __always_inline __u32 first_scratch(void) {
  return bpf_get_smp_processor_id() * MAX_SCRATCHES;
}

// All of the scope but its selectors.
static __always_inline bool is_among_tasks(void* context, enum hook hook) {
  if (settings.skip_idle && task_of(context, hook)->pid == 0) return false;
  if (settings.check_member && !is_member(process_id(task_of(context, hook)))) return false;
  if (hook == HOOK_OTHER_TASK)
    return !settings.scope_cgroup || is_in_scope(task_of(context, hook)->cgroups->dfl_cgrp);
  return !settings.check_cgroup || bpf_current_task_under_cgroup(&scope_cgroup, 0) == 1;
}

// For programs that only note what a later sample will need. It takes no scratch.
static __always_inline bool may_be_in_scope(void* context, enum hook hook) {
  if (!is_among_tasks(context, hook)) return false;
  if (!settings.check_selectors) return true;
  const __u64 verdict = cached_verdict(INPUT_CGROUP_VERDICT, cgroup_id_of(context, hook), 0);
  return !verdict || verdict & VERDICT_IN_SCOPE;
}

static __always_inline enum admission admit(void* context, enum hook hook,
                                            struct scratch* scratch) {
  __u64* inputs = scratch->frame.inputs;
  if (scratch->ignores_samples) return OUT_OF_SCOPE;
  if (hook != HOOK_OVERFLOW || !settings.pmu_filters) {
    if (settings.skip_kernel && inputs[INPUT_KERNEL]) return OUT_OF_SCOPE;
    if (settings.skip_user && !inputs[INPUT_KERNEL]) return OUT_OF_SCOPE;
    if (hook == HOOK_OVERFLOW && settings.is_hardware &&
        bpf_get_current_task_btf()->flags & PF_VCPU)
      return OUT_OF_SCOPE;
  }
  if (!is_among_tasks(context, hook)) return OUT_OF_SCOPE;
  if (settings.check_selectors) {
    inputs[INPUT_CGROUP] = cgroup_id_of(context, hook);
    if (!load_verdict(scratch, INPUT_CGROUP_VERDICT, inputs[INPUT_CGROUP], 0))
      return UNKNOWN_CGROUP;
    if (!(inputs[INPUT_CGROUP_VERDICT] & VERDICT_IN_SCOPE)) return OUT_OF_SCOPE;
  }
  if (hook == HOOK_OVERFLOW && settings.only_mem_op) {
    load_sample_data(context, &scratch->frame, INPUT_BIT(INPUT_DATA_SRC));
    if (!(inputs[INPUT_DATA_SRC] & settings.only_mem_op)) return OUT_OF_SCOPE;
  }
  return IN_SCOPE;
}

// One hit of each round, at random: every Nth would fall in step with a loop of the program.
static __always_inline bool is_chosen(struct scratch* scratch) {
  const __u64 hit = scratch->hits;
  if (hit == 0)
    scratch->chosen_hit =
        ((__u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32()) % settings.every;
  scratch->hits = (hit + 1) % settings.every;
  return hit == scratch->chosen_hit;
}

static __always_inline void start_record(struct scratch* scratch, __u32 scratch_index) {
  struct record* record = &scratch->record;
  record->event = settings.event;
  record->scratch = scratch_index;
  record->hash = settings.seed;
  record->period = scratch->frame.inputs[INPUT_PERIOD];
  record->leaf = 0;
  record->stack_hash = 0;
  record->unknown_file.address = 0;
  record->kernel_frames = 0;
  record->user_frames = 0;
  record->script_words = 0;
  record->guessed_frames = 0;
  record->walk_end = WALK_COMPLETE;
  record->flags = 0;
  scratch->walk.next_word = settings.key_area;
  scratch->walk.far_bytes = 0;
  scratch->walk.first.pc = 0;
  scratch->walk.first.slot = NO_SLOT;
}

static __always_inline void locate_leaf(enum hook hook, struct scratch* scratch) {
  const __u64 address = scratch->frame.inputs[INPUT_IP] - settings.traps_after;
  if (hook == HOOK_OTHER_TASK) scratch->record.flags |= RECORD_UNLOCATED;
  scratch->record.leaf = hook == HOOK_OTHER_TASK ? address : locate(scratch, address);
  scratch->frame.inputs[INPUT_CODE] = scratch->record.leaf;
}

static __always_inline bool load_verdicts(enum hook hook, struct scratch* scratch) {
  const __u64* inputs = scratch->frame.inputs;
  const __u64 wanted = settings.early_inputs;
  if (wanted & INPUT_BIT(INPUT_COMM_VERDICT) &&
      !load_verdict(scratch, INPUT_COMM_VERDICT, inputs[INPUT_COMM_LOW], inputs[INPUT_COMM_HIGH])) {
    return false;
  }
  if (wanted & INPUT_BIT(INPUT_CGROUP_VERDICT) &&
      !load_verdict(scratch, INPUT_CGROUP_VERDICT, inputs[INPUT_CGROUP], 0)) {
    return false;
  }
  if (hook != HOOK_PLAIN_OVERFLOW && wanted & INPUT_BIT(INPUT_TEXT_VERDICT) &&
      !load_verdict(scratch, INPUT_TEXT_VERDICT, inputs[INPUT_TEXT_HASH], 0)) {
    return false;
  }
  return !(wanted & INPUT_BIT(INPUT_CODE_VERDICT)) ||
         load_verdict(scratch, INPUT_CODE_VERDICT, inputs[INPUT_CODE], 0);
}

static __always_inline void load_texts(enum hook hook, struct scratch* scratch) {
  if (hook == HOOK_PLAIN_OVERFLOW || !settings.text_count) return;
  RUN_QUERY(SPLICE_TEXT_SOURCES, &scratch->frame);
  if (hook == HOOK_OTHER_TASK || is_waker_text()) {
    read_waker(scratch->record.scratch);
  } else {
    read_texts(scratch->record.scratch);
  }
}

// Loads what the query reads from the context. False if a filter rejects the sample.
static __always_inline bool begin_sample(void* context, enum hook hook, struct scratch* scratch,
                                         __u32 scratch_index) {
  if (hook == HOOK_OVERFLOW && settings.pmu_filters) undo_skid(context, scratch, scratch_index);
  load_inputs(context, hook, &scratch->frame, settings.early_inputs);
  if (!RUN_QUERY(SPLICE_PLAIN_FILTER, &scratch->frame)) return false;

  start_record(scratch, scratch_index);
  const bool texts_early = settings.early_inputs & INPUT_BIT(INPUT_TEXT_VERDICT);
  if (texts_early) load_texts(hook, scratch);
  struct task_struct* task = task_of(context, hook);
  const bool code_early = settings.early_inputs & INPUT_BIT(INPUT_CODE);
  if (code_early) {
    enter_process(scratch, task);
    locate_leaf(hook, scratch);
  }
  if (!load_verdicts(hook, scratch)) {
    scratch->record.flags |= RECORD_UNDECIDED;
  } else if (!RUN_QUERY(SPLICE_NAME_FILTER, &scratch->frame)) {
    return false;
  }

  load_inputs(context, hook, &scratch->frame, settings.late_inputs);
  if (!texts_early) load_texts(hook, scratch);
  const bool code_late = settings.late_inputs & INPUT_BIT(INPUT_CODE);
  const bool reads_stack = settings.stacks || settings.keys_per_process;
  if (!code_early && (code_late || reads_stack)) enter_process(scratch, task);
  if (code_late) locate_leaf(hook, scratch);
  if (reads_stack) load_user_state(context, hook, scratch, task);
  if (hook == HOOK_OVERFLOW && settings.keys_per_process) {
    scratch->record.data_area = data_area_of(scratch, scratch->frame.inputs[INPUT_ADDR]);
    scratch->record.hash = hash_add(scratch->record.hash, scratch->record.data_area);
  }
  return true;
}

static __always_inline void set_key_word(struct scratch* scratch, __u32 index, __u64 word) {
  scratch->words[index] = word;
  scratch->record.hash = hash_add(scratch->record.hash, word);
}

static long copy_operand(__u32 index, struct scratch** call) {
  struct scratch* scratch = *call;
  index %= MAX_OPERANDS;
  const __u64* frame = (const __u64*)&scratch->frame;
  set_key_word(scratch, index, frame[settings.operands[index] % MAX_OPERANDS]);
  return STEP_ON;
}

// A stack that repeats takes the place of another only now and then, or two would take turns.
static __always_inline bool is_worth_learning(struct scratch* scratch, enum counting counting) {
  enum { REPEATS_TO_REPLACE = 8 };
  const struct walk_state* walk = &scratch->walk;
  return walk->first.pc && walk->first.slot == NO_SLOT && !walk->ask &&
         scratch->record.walk_end == WALK_COMPLETE &&
         (!known_stack_at(scratch, known_stack_tag(scratch))->tag ||
          (scratch->counts.seen % REPEATS_TO_REPLACE == 0 && counting == KNOWN_KEY));
}

static __always_inline enum counting lose_sample(struct scratch* scratch) {
  if (scratch->record.flags & RECORD_UNKNOWN_CGROUP) {
    --scratch->counts.of_unknown_cgroups;  // Nothing says that it was in scope.
  } else {
    ++scratch->counts.lost[LOSS_RING_FULL];
  }
  return NOT_COUNTED;
}

// Counts the record that the scratch holds, or sends it as a single sample.
static __always_inline enum counting submit(struct scratch* scratch) {
  struct record* record = &scratch->record;
  enum counting counting;
  if (settings.stacks && record->flags & RECORD_UNFINISHED && !hash_unfinished_stack(scratch)) {
    record->slot = NO_SLOT;
    counting = send_record(scratch) ? NEW_KEY : NOT_COUNTED;
  } else {
    if (!(record->flags & RECORD_UNFINISHED)) {
      scratch->record_bytes = sizeof(*record) + (__u64)scratch->walk.next_word * 8;
    }
    counting = count_sample(scratch, KNOWS_STACKS ? scratch->walk.first.slot : NO_SLOT);
  }
  return counting != NOT_COUNTED ? counting : lose_sample(scratch);
}

// Needs only the scratch, so it can run later than begin_sample. False if a filter rejects it.
static __always_inline bool make_key(struct scratch* scratch) {
  // Linux 6.12 drops the callback of a loop that it knows to be empty, and then misses it.
  if (settings.operand_count && scratch->record.flags & RECORD_UNDECIDED) {
    bpf_loop(settings.operand_count, copy_operand, &scratch, 0);
  } else {
    if (!RUN_QUERY(SPLICE_VECTOR_FILTER, &scratch->frame)) {
      ++scratch->counts.filtered;
      return false;
    }
    RUN_QUERY(SPLICE_KEY, &scratch->frame);
#pragma nounroll
    for (__u32 i = 0; i < settings.key_words; ++i) set_key_word(scratch, i, scratch->frame.key[i]);
    if (settings.hist) scratch->record.hist_value = scratch->frame.hist_value;
  }
  if (settings.has_weight) {
    RUN_QUERY(SPLICE_WEIGHT, &scratch->frame);
    scratch->record.period =
        scratch->frame.weight * (settings.weight_times_period ? scratch->record.period : 1);
  }
  return true;
}

// A sample takes the next three steps, or the fourth for the last two. After the first, its source
// adds the inputs that only it knows.
static __always_inline enum admission open_sample(void* context, enum hook hook,
                                                  struct scratch* scratch, __u64 ip, __u64 period) {
  if (hook != HOOK_PLAIN_OVERFLOW && !vacate_scratch(scratch, ip)) return OUT_OF_SCOPE;
  scratch->frame.missing = scratch->unsupplied;
  scratch->frame.inputs[INPUT_IP] = ip;
  scratch->frame.inputs[INPUT_KERNEL] = hook < HOOK_TASK && is_kernel_address(ip);
  scratch->frame.inputs[INPUT_PERIOD] = period;
  const enum admission admission = admit(context, hook, scratch);
  if (admission == OUT_OF_SCOPE) return OUT_OF_SCOPE;
  return settings.every > 1 && !is_chosen(scratch) ? OUT_OF_SCOPE : admission;
}

enum progress { SAMPLE_ENDED, SAMPLE_NEEDS_STACK, SAMPLE_READY };

static __always_inline enum progress filter_and_key(void* context, enum hook hook,
                                                    struct scratch* scratch, __u32 scratch_index,
                                                    enum admission admission) {
  if (admission == UNKNOWN_CGROUP) {
    start_record(scratch, scratch_index);
    scratch->record.flags = RECORD_UNKNOWN_CGROUP;
    set_key_word(scratch, 0, scratch->frame.inputs[INPUT_CGROUP]);
    // A key that is in the table sends no record, so it must be a new one once a verdict has gone.
    const struct query_state* query = element(&query_state, 0);
    if (query) scratch->record.hash = hash_add(scratch->record.hash, query->evicted_cgroups);
    ++scratch->counts.of_unknown_cgroups;
    return SAMPLE_READY;
  }
  ++scratch->counts.seen;
  if (!begin_sample(context, hook, scratch, scratch_index)) {
    ++scratch->counts.filtered;
    return SAMPLE_ENDED;
  }
  if (!needs_switch(hook, scratch)) {
    load_vectors(context, hook, scratch);
    if (!make_key(scratch)) return SAMPLE_ENDED;
  }
  return SAMPLE_NEEDS_STACK;
}

static __always_inline void walk_and_count(void* context, enum hook hook, struct scratch* scratch,
                                           __u32 scratch_index, enum progress progress) {
  if (progress == SAMPLE_ENDED) return;
  if (progress == SAMPLE_NEEDS_STACK) {
    if (settings.stacks) {
      capture_stacks(context, hook, scratch);
    } else if (has_runtime(scratch)) {
      find_script_leaf(scratch);
    }
    if (needs_switch(hook, scratch)) return hold_for_switch(scratch);
  }
  const enum counting counting = submit(scratch);
  if (KNOWS_STACKS && is_worth_learning(scratch, counting)) learn_callers(scratch_index);
}

static __always_inline void close_sample(void* context, enum hook hook, struct scratch* scratch,
                                         __u32 scratch_index, enum admission admission) {
  if (admission == OUT_OF_SCOPE) return;
  walk_and_count(context, hook, scratch, scratch_index,
                 filter_and_key(context, hook, scratch, scratch_index, admission));
}
