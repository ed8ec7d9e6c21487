// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Time off the CPU. A wait becomes a sample when it ends, so that its length can decide whether its
// stack is worth a walk. At that switch the thread's memory is not yet mapped. So the CPU
// interrupts itself, and the interrupt arrives in that thread, before it has left the scheduler.
#include "hooks.h"
#include "short_runs.h"
#include "sleeping_stacks.h"
#include "thread_waits.h"
#include "waiting_processes.h"

// By CPU. Output to one of these raises the interrupt.
struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
} interrupters SEC(".maps");

static __always_inline struct cpu_waits* this_cpu(void) { return element(&cpu_waits, 0); }

static __always_inline bool names_waker(void) {
  return (settings.early_inputs | settings.late_inputs) & INPUT_BIT(INPUT_WAKER_TID);
}

static __always_inline void lose_parts(struct cpu_waits* cpu) {
  struct scratch* scratch = scratch_at(first_scratch() + SWITCH_SCRATCH);
  const __u64 parts = parts_left(cpu);
  cpu->resumed_thread = 0;
  if (!scratch) return;
  scratch->counts.seen += parts;
  scratch->counts.lost[LOSS_MOVED_ON] += parts;
}

static __always_inline void count_keyed(struct scratch* scratch, enum progress progress) {
  if (progress == SAMPLE_ENDED) return;
  if (!(scratch->record.flags & RECORD_UNFINISHED))
    scratch->record_bytes = sizeof(scratch->record) + ((__u64)scratch->walk.next_word * 8);
  if (count_sample(scratch, NO_SLOT) == NOT_COUNTED) lose_sample(scratch);
}

static __always_inline void count_without_code(struct cpu_waits* cpu, struct task_struct* task) {
  const __u32 index = first_scratch() + SWITCH_SCRATCH;
  struct scratch* scratch = scratch_at(index);
#pragma nounroll
  for (int i = 0; scratch && i < RUNNING_PART + (settings.tick_period != 0); ++i) {
    if (!cpu->parts[i].weight) continue;
    const enum progress progress =
        begin_part(task, HOOK_OTHER_TASK, index, scratch, cpu, &cpu->parts[i], 0);
    if (settings.stacks) scratch->record.walk_end = WALK_UNREADABLE_STACK;
    count_keyed(scratch, progress);
  }
}

// Some kernels now and then skip the program at a switch. The thread's CPU time then tells when its
// last wait ended, though not where that was.
static __always_inline void end_unseen_wait(struct cpu_waits* cpu, struct thread_wait* wait,
                                            struct task_struct* task, __u64 now) {
  const __u64 from = __sync_lock_test_and_set(&wait->credited_ns, 0);
  const __u64 end = later(from, now - (scheduled(task)->se.sum_exec_runtime - wait->ran_ns));
  if (from && wait->switches + 1 == switches_of(task) &&
      split_wait(cpu, wait, task, from, end, false))
    count_without_code(cpu, task);
}

static __always_inline void raise_interrupt(void* context, struct cpu_waits* cpu) {
  bpf_perf_event_output(context, &interrupters, BPF_F_CURRENT_CPU, &cpu->resumed_thread,
                        sizeof(cpu->resumed_thread));
}

static __always_inline void end_wait(void* context, struct cpu_waits* cpu, struct task_struct* task,
                                     __u64 now) {
  struct thread_wait* wait = wait_of(task);
  if (!wait) return;
  const __u64 from = __sync_lock_test_and_set(&wait->credited_ns, 0);
  const bool is_sampled =
      from && wait->switches == switches_of(task) && split_wait(cpu, wait, task, from, now, false);
  wait->start_ns = now;
  if (!is_sampled) return;
  if (!settings.locates_code) return count_without_code(cpu, task);
  struct scratch* scratch = scratch_at(first_scratch() + SWITCH_SCRATCH);
  if (!scratch) return;
  if (settings.stacks)
    cpu->kernel_bytes =
        bpf_get_task_stack(task, kernel_frames_of(scratch), MAX_KERNEL_FRAMES * 8, 0);
  cpu->resumed_thread = task->pid;
  raise_interrupt(context, cpu);
}

// For want of memory, or on older kernels because another program had the storage.
static __always_inline void lose_unnoted_wait(struct task_struct* task, __u64 now) {
  struct scratch* scratch = scratch_at(first_scratch() + SWITCH_SCRATCH);
  if (scratch && watched_ns(task, now)) count_loss(scratch, LOSS_BUSY);
}

SEC("tp_btf/sched_switch")
int on_switch(__u64* arguments) {
  struct task_struct* previous = (struct task_struct*)arguments[1];
  struct task_struct* next = (struct task_struct*)arguments[2];
  struct cpu_waits* cpu = this_cpu();
  if (!cpu) return 0;
  if (names_waker()) cpu->interrupts = 0;
  if (cpu->resumed_thread) lose_parts(cpu);
  const bool is_previous_watched = is_watched(previous);
  const bool is_next_watched = is_watched(next);
  if (!is_previous_watched && !is_next_watched) return 0;
  const __u64 now = bpf_ktime_get_ns();
  struct thread_wait* leaving = is_previous_watched ? wait_of(previous) : NULL;
  if (is_previous_watched && !leaving) lose_unnoted_wait(previous, now);
  if (leaving) {
    if (settings.tick_period) end_run(leaving, previous, now);
    if (leaving->credited_ns) end_unseen_wait(cpu, leaving, previous, now);
    // With a signal pending, a thread that meant to sleep stays runnable.
    const bool is_runnable = (__u8)arguments[0] || scheduled(previous)->__state == 0;
    begin_wait(leaving, previous, state_of(previous, is_runnable ? 0 : arguments[3]), now);
    announce_process(leaving, previous, first_scratch() + SWITCH_SCRATCH);
  }
  if (is_next_watched) end_wait(arguments, cpu, next, now);
  return 0;
}

// Runs at the interrupt's entry and at its exit, and takes one part each time. A third part needs
// another interrupt.
SEC("raw_tp")
int on_resume(void* context) {
  struct cpu_waits* cpu = this_cpu();
  struct task_struct* task = bpf_get_current_task_btf();
  if (!cpu || !cpu->resumed_thread || cpu->resumed_thread != (__u32)task->pid) return 0;
  const __u32 index = first_scratch() + SWITCH_SCRATCH;
  struct scratch* scratch = scratch_at(index);
  if (!scratch) return 0;
  const __u64 blocked = cpu->parts[BLOCKED_PART].weight;
  __u64 which = RUNNING_PART + all_ones_unless_zero(blocked) +
                all_ones_unless_zero(blocked | cpu->parts[RUNNABLE_PART].weight);
  OPAQUE(which);
  struct wait_part* part = &cpu->parts[which & 3];
  const enum progress progress =
      begin_part(task, HOOK_TASK, index, scratch, cpu, part, user_ip(task));
  part->weight = 0;
  cpu->resumed_thread &=
      all_ones_unless_zero(cpu->parts[RUNNABLE_PART].weight | cpu->parts[RUNNING_PART].weight);
  if (settings.stacks && progress == SAMPLE_NEEDS_STACK)
    add_kernel_frames(scratch, cpu->kernel_bytes);
  walk_and_count(task, HOOK_TASK, scratch, index, progress);
  if (settings.tick_period && cpu->resumed_thread) raise_interrupt(context, cpu);
  return 0;
}

// Unlike sched_waking, this never comes before the switch that began the wait.
SEC("tp_btf/sched_wakeup")
int on_wakeup(__u64* arguments) {
  struct task_struct* task = (struct task_struct*)arguments[0];
  struct thread_wait* wait = is_watched(task) ? wait_of(task) : NULL;
  if (wait && wait->credited_ns && !wait->woken_ns) wait->woken_ns = bpf_ktime_get_ns();
  return 0;
}

SEC("tp_btf/task_newtask")
int on_new_task(__u64* arguments) {
  struct task_struct* task = (struct task_struct*)arguments[0];
  struct thread_wait* wait = make_wait(task);
  if (wait) begin_wait(wait, task, THREAD_RUNNABLE, bpf_ktime_get_ns());
  return 0;
}

// This one runs in the waker. In an interrupt, the present task is a bystander.
SEC("tp_btf/sched_waking")
int on_waking(__u64* arguments) {
  struct task_struct* task = (struct task_struct*)arguments[0];
  struct thread_wait* wait = is_watched(task) ? wait_of(task) : NULL;
  const struct cpu_waits* cpu = this_cpu();
  if (!wait || !cpu) return 0;
  struct task_struct* waker = bpf_get_current_task_btf();
  const char interrupt[sizeof(wait->waker.name)] = "[interrupt]";
  const bool is_bystander = cpu->interrupts || waker->pid == 0;
  wait->waker.tid = is_bystander ? 0 : thread_id(waker);
  if (is_bystander) {
    __builtin_memcpy(wait->waker.name, interrupt, sizeof(interrupt));
  } else {
    bpf_get_current_comm(wait->waker.name, sizeof(wait->waker.name));
  }
  return 0;
}

SEC("raw_tp")
int on_handler_entry(void* context) {
  struct cpu_waits* cpu = this_cpu();
  if (cpu) ++cpu->interrupts;
  return 0;
}

SEC("raw_tp")
int on_handler_exit(void* context) {
  struct cpu_waits* cpu = this_cpu();
  if (cpu && cpu->interrupts) --cpu->interrupts;
  return 0;
}

// The running part of `wall`.
SEC("perf_event")
int on_tick(struct overflow_context* context) {
  const __u32 index = first_scratch() + CLOCK_SCRATCH;
  struct scratch* scratch = scratch_at(index);
  struct cpu_waits* cpu = this_cpu();
  if (!scratch || !cpu) return 0;
  if (settings.watch_throttling && is_throttled(context)) ++scratch->counts.throttled;
  const __u64 weight = weigh_tick(cpu, bpf_get_current_task_btf());
  if (!weight) return 0;
  const enum admission admission =
      open_sample(context, HOOK_OVERFLOW, scratch, context->regs.words[REG_IP], weight);
  if (admission == OUT_OF_SCOPE) return 0;
  struct query_frame* frame = &scratch->frame;
  frame->inputs[INPUT_STATE] = THREAD_RUNNING;
  frame->missing |= INPUTS_OF_WAITS;
  close_sample(context, HOOK_OVERFLOW, scratch, index, admission);
  return 0;
}

enum { NEXT_TASK, SAME_TASK_LATER };
enum { LONG_WAIT_NS = 40000000 };

// Userspace runs this over all tasks: at the start, to find those that are waiting already, and at
// the end of each window, to credit the waits that go on.
SEC("iter.s/task")
int sweep(__u64* arguments) {
  struct task_struct* task = (struct task_struct*)arguments[1];
  if (!task || scheduled(task)->exit_state) return NEXT_TASK;
  struct thread_wait* wait = make_wait(task);
  const __u64 switches = switches_of(task);
  if (!wait || !is_watched(task)) return NEXT_TASK;
  // That of the task's CPU, which is the same at each sweep of one wait.
  const __u32 index = (task->thread_info.cpu * MAX_SCRATCHES) + SWEEP_SCRATCH;
  announce_process(wait, task, index);
  if (!is_in_wait(task, switches)) return NEXT_TASK;
  const __u64 from = FRESH(wait->credited_ns);
  const __u64 now = bpf_ktime_get_ns();
  if (!from || wait->switches != switches) {
    wait->waker.name[0] = 0;
    begin_wait(wait, task, state_of(task, scheduled(task)->__state), now);
    return NEXT_TASK;
  }
  struct scratch* scratch = scratch_at(index);
  struct cpu_waits* cpu = element(&cpu_waits, 1);
  struct wait_control* control = element(&wait_control, 0);
  if (!scratch || !cpu || !control) return NEXT_TASK;
  if (HAS_SCRIPTS && control->only_scripts &&
      (now - from < LONG_WAIT_NS || !has_known_runtime(task)))
    return NEXT_TASK;
  scratch->record.scratch = index;
  if (!control->is_hurried && userspace_backlog(scratch) >= settings.ring_bytes / 4)
    return SAME_TASK_LATER;
  __u64 area_end = 0;
  if (settings.stacks && !find_stack_area(task, &area_end) && awaits_lock(control, task, now))
    return SAME_TASK_LATER;
  if (__sync_val_compare_and_swap(&wait->credited_ns, from, now) != from ||
      !split_wait(cpu, wait, task, from, now, true))
    return NEXT_TASK;
#pragma nounroll
  for (int i = 0; i < RUNNING_PART; ++i) {
    if (!cpu->parts[i].weight) continue;
    const enum progress progress =
        begin_part(task, HOOK_OTHER_TASK, index, scratch, cpu, &cpu->parts[i], user_ip(task));
    if (progress == SAMPLE_NEEDS_STACK && settings.stacks) {
      add_sleepers_stacks(scratch, task, switches, area_end);
    } else if (progress == SAMPLE_NEEDS_STACK && has_runtime(scratch)) {
      add_sleeper(scratch, task, switches);
    }
    count_keyed(scratch, progress);
  }
  return NEXT_TASK;
}
