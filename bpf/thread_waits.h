// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What is known of each thread's present wait, and which waits become samples.
#pragma once

#include "bpfsamp/waits.h"
#include "pipeline.h"

struct sched_entity {
  __u64 sum_exec_runtime;
} RELOCATED;

struct sched_info {
  unsigned long pcount;
} RELOCATED;

struct task_struct___waiting {
  struct sched_entity se;
  struct sched_info sched_info;
  unsigned int __state;
  int exit_state;
  int on_cpu;  // Its width has changed.
  unsigned int in_iowait : 1;
  unsigned long nvcsw;
  unsigned long nivcsw;
} RELOCATED;

enum { TASK_UNINTERRUPTIBLE = 2, TASK_NOLOAD = 0x400 };

struct waker {
  __u64 name[2];
  __u64 tid;
};

// A wait is blocked from its start until the thread is woken, and runnable from then on.
struct thread_wait {
  __u64 credited_ns;  // Samples cover it up to here. 0 while the thread runs.
  __u64 start_ns;     // Of the wait; while the thread runs, of that.
  __u64 woken_ns;     // Or 0.
  __u64 switches;     // If the task's own count is another, it has run since without our seeing it.
  __u64 ran_ns;       // Its CPU time so far.
  __u32 state;        // Of the blocked part, or THREAD_RUNNABLE if there is none.
  __u32 position;     // Both are within the present stride; see weigh().
  __u32 chosen_point;
  struct waker waker;
  __u64 announced;  // See waiting_processes.h.

  // See short_runs.h.
  __u64 ticked_ns;    // The weight of the ticks of the present run.
  __s64 unticked_ns;  // Of all short runs, the length less that.
  __u64 missed_ns;    // Running time that goes with the present wait.
};

// Made when a task is, since allocating under the scheduler's lock can deadlock older kernels.
TASK_STORAGE(thread_waits, struct thread_wait);

MAPPED_ARRAY(wait_control, struct wait_control);

enum { BLOCKED_PART, RUNNABLE_PART, RUNNING_PART };

// One of those, as a sample.
struct wait_part {
  __u64 weight;  // 0 if it is none.
  __u64 duration;
  __u32 state;
  __u32 is_open;
};

struct cpu_waits {
  struct wait_part parts[4];  // A power of two.
  struct waker waker;
  __u64 has_waker;
  __u32 resumed_thread;  // The one whose parts wait for its stack.
  __s32 kernel_bytes;
  __u64 round_start_ns;
  __u32 round_walks;
  __u32 stride_shift;
  __u64 last_tick_ns;
  __u64 interrupts;  // How many handlers are running.
};

// The second is the sweep's, which a switch can interrupt.
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 2);
  __type(key, __u32);
  __type(value, struct cpu_waits);
} cpu_waits SEC(".maps");

#define INPUTS_OF_WAITS (INPUT_BIT(INPUT_DURATION) | INPUT_BIT(INPUT_WAKER_TID))

enum { STRIDE_BITS = 26, STRIDE_POINTS = 1 << STRIDE_BITS };

static __always_inline __u64 parts_left(const struct cpu_waits* cpu) {
  return (cpu->parts[BLOCKED_PART].weight != 0) + (cpu->parts[RUNNABLE_PART].weight != 0) +
         (cpu->parts[RUNNING_PART].weight != 0);
}

static __always_inline const struct task_struct___waiting* scheduled(struct task_struct* task) {
  return (const void*)task;
}

static __always_inline __u64 switches_of(struct task_struct* task) {
  return FRESH(scheduled(task)->nvcsw) + FRESH(scheduled(task)->nivcsw);
}

static __always_inline bool is_watched(struct task_struct* task) {
  // A sweep meets only the tasks of our PID namespace.
  return may_be_in_scope(task, HOOK_OTHER_TASK) && (!settings.pid_namespace || process_id(task));
}

static __always_inline struct thread_wait* wait_of(struct task_struct* task) {
  return bpf_task_storage_get(&thread_waits, task, NULL, 0);
}

static __always_inline struct thread_wait* make_wait(struct task_struct* task) {
  struct thread_wait fresh = {.chosen_point = bpf_get_prandom_u32() % STRIDE_POINTS};
  return bpf_task_storage_get(&thread_waits, task, &fresh, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

// As ps has it, except that an interruptible wait can be marked as one for I/O too.
static __always_inline enum thread_state state_of(struct task_struct* task, __u32 kernel_state) {
  if (kernel_state == 0) return THREAD_RUNNABLE;
  const bool is_for_io =
      (kernel_state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE ||
      BPF_CORE_READ_BITFIELD(scheduled(task), in_iowait);
  return is_for_io ? THREAD_IN_IO : THREAD_ASLEEP;
}

static __always_inline void begin_wait(struct thread_wait* wait, struct task_struct* task,
                                       enum thread_state state, __u64 now) {
  wait->start_ns = now;
  wait->woken_ns = state == THREAD_RUNNABLE ? now : 0;
  wait->switches = switches_of(task);
  wait->ran_ns = scheduled(task)->se.sum_exec_runtime;
  wait->state = state;
  store_barrier();
  FRESH(wait->credited_ns) = now;
}

// The stride grows while this CPU walks over four stacks a period, and shrinks below one.
static __always_inline void adapt_stride(struct cpu_waits* cpu, __u64 now) {
  enum { ROUND_WALKS = 128, MAX_STRIDE_SHIFT = 6 };
  const __u64 round_ns = settings.wait_period * ROUND_WALKS;
  const __u64 elapsed = now - cpu->round_start_ns;
  if (cpu->round_walks < ROUND_WALKS && elapsed < round_ns) return;
  if (elapsed < round_ns / 4 && cpu->stride_shift < MAX_STRIDE_SHIFT) ++cpu->stride_shift;
  if (elapsed >= round_ns) cpu->stride_shift >>= elapsed < 2 * round_ns ? 0 : 1;
  if (elapsed >= round_ns && cpu->stride_shift) --cpu->stride_shift;
  cpu->round_start_ns = now;
  cpu->round_walks = 0;
}

// A wait of at least a stride weighs its own length. A thread's shorter ones are laid end to end,
// and one point of each stride is chosen at random: the wait that holds it weighs a stride, and the
// others nothing. That has no bias, and the thread's sum is never off by more than a stride.
static __always_inline __u64 weigh(struct thread_wait* wait, __u64 length, __u64 stride) {
  if (length >= stride) return length;
  const __u32 from = wait->position;
  __u32 to = from + (((length << STRIDE_BITS) + (stride / 2)) / stride);
  __u64 weight = wait->chosen_point - from < to - from ? stride : 0;
  if (to >= STRIDE_POINTS) {
    to -= STRIDE_POINTS;
    wait->chosen_point = bpf_get_prandom_u32() % STRIDE_POINTS;
    if (wait->chosen_point < to) weight += stride;
  }
  wait->position = to;
  return weight;
}

static __always_inline __u64 later(__u64 one, __u64 other) { return one > other ? one : other; }
static __always_inline __u64 earlier(__u64 one, __u64 other) { return one < other ? one : other; }
static __always_inline __u64 length_of(__u64 from, __u64 to) { return to > from ? to - from : 0; }

static __always_inline __u64 watched_ns(struct task_struct* task, __u64 now) {
  const struct wait_control* control = element(&wait_control, 0);
  return control ? length_of(later(control->begin_ns, task->start_time), now) : 0;
}

// A stride stays small beside the time for which the thread has been watched.
static __always_inline __u64 stride_for(const struct cpu_waits* cpu, __u64 life_ns) {
  enum { STRIDES_PER_LIFE = 256 };
  return earlier(settings.wait_period << (cpu->stride_shift & 7),
                 later(settings.wait_period, life_ns / STRIDES_PER_LIFE));
}

// Makes the CPU's parts of the wait between `from` and `now`. False if none is a sample.
static __always_inline bool split_wait(struct cpu_waits* cpu, struct thread_wait* wait,
                                       struct task_struct* task, __u64 from, __u64 now,
                                       bool is_open) {
  const struct wait_control* control = element(&wait_control, 0);
  if (!control) return false;
  from = later(from, control->begin_ns);
  const __u64 to = earlier(now, control->end_ns);
  const __u64 woken_ns = FRESH(wait->woken_ns);
  const __u64 turn = woken_ns ? earlier(woken_ns, now) : now;
  __u64 blocked = length_of(from, earlier(turn, to));
  __u64 runnable = length_of(later(from, turn), to);
  if (settings.wait_period) {
    adapt_stride(cpu, now);
    const __u64 stride = stride_for(cpu, watched_ns(task, now));
    blocked = weigh(wait, blocked, stride);
    runnable = weigh(wait, runnable, stride);
  }
  const __u64 running = settings.tick_period && !is_open ? wait->missed_ns : 0;
  if (!(blocked | runnable | running)) return false;
  wait->missed_ns -= running;
  cpu->round_walks += !is_open;
  cpu->parts[BLOCKED_PART] =
      (struct wait_part){blocked, turn - wait->start_ns, wait->state, !woken_ns && is_open};
  cpu->parts[RUNNABLE_PART] = (struct wait_part){runnable, now - turn, THREAD_RUNNABLE, is_open};
  cpu->parts[RUNNING_PART] = (struct wait_part){.weight = running, .state = THREAD_RUNNING};
  cpu->has_waker = woken_ns && wait->state != THREAD_RUNNABLE && wait->waker.name[0];
  cpu->waker = wait->waker;
  return true;
}

// The first two steps of the sample of a part.
static __always_inline enum progress begin_part(struct task_struct* task, enum hook hook,
                                                __u32 scratch_index, struct scratch* scratch,
                                                const struct cpu_waits* cpu,
                                                const struct wait_part* part, __u64 ip) {
  const enum admission admission = open_sample(task, hook, scratch, ip, part->weight);
  if (admission == OUT_OF_SCOPE) return SAMPLE_ENDED;
  struct query_frame* frame = &scratch->frame;
  frame->inputs[INPUT_STATE] = part->state;
  frame->inputs[INPUT_DURATION] = part->duration;
  frame->inputs[INPUT_WAKER_TID] = cpu->waker.tid;
  frame->waker[0] = cpu->waker.name[0];
  frame->waker[1] = cpu->waker.name[1];
  frame->missing ^= (all_ones_unless_zero(part->is_open) & INPUT_BIT(INPUT_OPEN_WAIT)) |
                    (~all_ones_unless_zero(cpu->has_waker) & INPUT_BIT(INPUT_WAKER_TID));
  frame->missing |= ~all_ones_unless_zero(part->state ^ THREAD_RUNNING) & INPUTS_OF_WAITS;
  return filter_and_key(task, hook, scratch, scratch_index, admission);
}
