// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The running time of `wall`. A timer misjudges a thread that runs only for moments: its ticks come
// late, fall in step with short sleeps, and never see the hardware being set for the next of those.
// So such runs are timed, and a thread's ticks are held to that sum.
#pragma once

#include "thread_waits.h"

// Chance alone seldom takes the two further apart.
static __always_inline __s64 tolerance(struct task_struct* task, __u64 now) {
  enum { TOLERANCES_PER_LIFE = 512 };
  return settings.tick_period + (watched_ns(task, now) / TOLERANCES_PER_LIFE);
}

// 0 if its start was not seen.
static __always_inline __u64 run_length(const struct thread_wait* wait, __u64 now) {
  return wait->start_ns && !wait->credited_ns ? now - wait->start_ns : 0;
}

static __always_inline bool is_short(__u64 run_ns) { return run_ns - 1 < settings.tick_period; }

// What the ticks have missed is mostly the way to sleep, so it goes under the wait's stack.
static __always_inline void end_run(struct thread_wait* wait, struct task_struct* task, __u64 now) {
  const __u64 length = earlier(run_length(wait, now), watched_ns(task, now));
  const __s64 unticked_ns = (__s64)(length - wait->ticked_ns);
  wait->ticked_ns = 0;
  const struct scratch* clock = scratch_at(first_scratch() + CLOCK_SCRATCH);
  if (!length || wait->switches + 1 != switches_of(task) || !clock || clock->ignores_samples)
    return;
  if (!is_short(length)) {
    // Its last ticks are overdue, as when a hypervisor holds up the timer.
    if (unticked_ns > (__s64)(2 * settings.tick_period)) wait->missed_ns += unticked_ns;
    return;
  }
  wait->unticked_ns += unticked_ns;
  if (wait->unticked_ns <= tolerance(task, now)) return;
  wait->unticked_ns -= (__s64)settings.tick_period;
  wait->missed_ns += settings.tick_period;
}

// The weight of a tick, or 0. It also stands for those that the timer skipped while this thread had
// the CPU, as when a hypervisor took it away.
static __always_inline __u64 weigh_tick(struct cpu_waits* cpu, struct task_struct* task) {
  const __u64 period = settings.tick_period;
  const __u64 now = bpf_ktime_get_ns();
  const __u64 gap = now - (cpu->last_tick_ns ?: now);
  cpu->last_tick_ns = now;
  struct thread_wait* wait = is_watched(task) ? wait_of(task) : NULL;
  if (!wait) return period;
  const __u64 length = run_length(wait, now);
  if (is_short(length) && wait->unticked_ns < -tolerance(task, now)) return 0;
  const __u64 weight = period * later(1, (earlier(gap, length) + (period / 2)) / period);
  wait->ticked_ns += weight;
  return weight;
}
