// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The user stack of a task that is not running. Only a program that may sleep can read it, and the
// walk in the kernel cannot, so it goes to userspace whole.
#pragma once

#include "return_probes.h"
#include "stack_copy.h"

struct sleeper_copy {
  struct scratch* scratch;
  struct task_struct* task;
  __u64 next;
  __u64 end;
};

static long copy_sleepers_near_page(__u32 round, struct sleeper_copy* copy) {
  struct scratch* scratch = copy->scratch;
  const __u64 from = copy->next;
  const __u64 page_end = (from | (STACK_PAGE - 1)) + 1;
  __u64 size = (page_end < copy->end ? page_end : copy->end) - from;
  __u64 at = scratch->record_bytes - sizeof(scratch->record);
  OPAQUE(size);
  OPAQUE(at);
  if (size == 0 || size > STACK_PAGE || at > sizeof(scratch->words) - STACK_PAGE) return STEP_STOP;
  if (bpf_copy_from_user_task((char*)scratch->words + at, size, (const void*)from, copy->task, 0))
    return STEP_STOP;
  scratch->record_bytes += size;
  copy->next += size;
  return STEP_ON;
}

static long send_sleepers_far_page(__u32 round, struct sleeper_copy* copy) {
  void* ring = ring_of(copy->scratch);
  if (!ring || copy->next >= copy->end) return STEP_STOP;
  // Not straight into the ring: while a record is reserved, none after it can be read.
  struct memory_piece* page = (struct memory_piece*)copy->scratch->call_sites;
  page->mark = MEMORY_PIECE_MARK;
  page->event = settings.event;
  page->scratch = copy->scratch->record.scratch;
  page->serial = copy->scratch->walk.copy_serial;
  page->address = copy->next;
  copy->next += STACK_PAGE;
  return bpf_copy_from_user_task(page + 1, STACK_PAGE, (const void*)page->address, copy->task, 0) ||
         bpf_ringbuf_output(ring, page, sizeof(*page) + STACK_PAGE, BPF_RB_NO_WAKEUP);
}

static __always_inline __u64 end_of_sleepers_stack(struct task_struct* task, __u64 sp) {
  const __u64 top = task->mm->start_stack + 8;
  if (top - sp <= LARGEST_STACK) return top;
  return thread_pointer(task) - sp <= LARGEST_STACK ? thread_pointer(task) : sp + UNBOUNDED_COPY;
}

// As hand_over(), from the innermost frame.
static __always_inline void hand_over_sleeper(struct scratch* scratch, struct task_struct* task,
                                              __u64 room) {
  struct walk_state* walk = &scratch->walk;
  const __u64 first = begin_hand_over(scratch, task)->copy_address;
  const __u64 first_word = (scratch->record_bytes - sizeof(scratch->record)) / 8;
  const __u64 end = end_of_sleepers_stack(task, walk->sp);
  struct sleeper_copy copy = {scratch, task, first, end - first < room ? end : first + room};
  bpf_loop(NEAR_STACK_COPY / STACK_PAGE, copy_sleepers_near_page, &copy, 0);
  undo_return_probes(scratch, task, first_word, first, copy.next - first);
  if (copy.next >= copy.end) return;
  copy.next &= ~(__u64)(STACK_PAGE - 1);
  bpf_loop(MAX_STACK_COPY / STACK_PAGE, send_sleepers_far_page, &copy, 0);
}
