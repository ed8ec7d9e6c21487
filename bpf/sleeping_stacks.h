// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The stacks of a task that is not running. Only a program that may sleep can read its memory, and
// the walk in the kernel cannot, so the user stack goes to userspace whole.
#pragma once

#include "return_probes.h"
#include "stack_copy.h"
#include "thread_waits.h"

static __always_inline bool is_in_wait(struct task_struct* task, __u64 switches) {
  return !BPF_CORE_READ_BITFIELD(scheduled(task), on_cpu) && switches_of(task) == switches;
}

static long note_area_end(struct task_struct* task, struct vm_area_struct* area, __u64* end) {
  if (!area->vm_file) *end = area->vm_end;
  return 0;
}

// A copy would wait for a file on a hung mount, and for the lock of a process that is stuck on one.
// So this gives the end only of anonymous memory, and false while the mappings are locked.
static __always_inline bool find_stack_area(struct task_struct* task, __u64* end) {
  enum { EBUSY = 16 };
  return bpf_find_vma(task, user_registers(task)->words[REG_SP], note_area_end, end, 0) != -EBUSY;
}

// Whether to try again. It is for a moment only, and once for all threads of a process.
static __always_inline bool awaits_lock(struct wait_control* control, struct task_struct* task,
                                        __u64 now) {
  enum { PATIENCE_NS = 50000000 };
  if (control->locked_process != (__u64)task->tgid) control->locked_ns = now;
  control->locked_process = task->tgid;
  return now - control->locked_ns < PATIENCE_NS;
}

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
                                              __u64 area_end) {
  struct walk_state* walk = &scratch->walk;
  const __u64 first = begin_hand_over(scratch, task)->copy_address;
  const __u64 first_word = (scratch->record_bytes - sizeof(scratch->record)) / 8;
  const __u64 end = earlier(end_of_sleepers_stack(task, walk->sp), area_end);
  struct sleeper_copy copy = {scratch, task, first,
                              earlier(end, first + (settings.ring_bytes / 4))};
  bpf_loop(NEAR_STACK_COPY / STACK_PAGE, copy_sleepers_near_page, &copy, 0);
  undo_return_probes(scratch, task, first_word, first, copy.next - first);
  if (copy.next >= copy.end) return;
  copy.next &= ~(__u64)(STACK_PAGE - 1);
  bpf_loop(MAX_STACK_COPY / STACK_PAGE, send_sleepers_far_page, &copy, 0);
}

// Lets userspace read an interpreter's frames.
static __always_inline void add_sleeper(struct scratch* scratch, struct task_struct* task,
                                        __u64 switches) {
  if (!HAS_SCRIPTS || !bpf_core_field_exists(scheduled(task)->sched_info)) return;
  const __u64 runs = FRESH(scheduled(task)->sched_info.pcount);
  if (!is_in_wait(task, switches)) return;
  push_frame(scratch, thread_pointer(task));
  push_frame(scratch, runs << 32 | thread_id(task));
  scratch->record.script_words = sizeof(struct sleeper) / 8;
  scratch->record.flags |= RECORD_SLEEPER;
}

// A wait has one stack however long it lasts, so that is sent only if no slot counts it yet.
static __always_inline void add_sleepers_stacks(struct scratch* scratch, struct task_struct* task,
                                                __u64 switches, __u64 area_end) {
  struct record* record = &scratch->record;
  add_kernel_frames(scratch,
                    bpf_get_task_stack(task, kernel_frames_of(scratch), MAX_KERNEL_FRAMES * 8, 0));
  if (!has_user_side(task, scratch->walk.pc)) return;
  const __u64 key_hash = record->hash;
  add_sleeper(scratch, task, switches);
  record->hash = hash_add(hash_add(key_hash, task->start_time + task->pid), switches);
  record->flags |= RECORD_UNFINISHED;
  const __u64 hash = slot_hash(record, record->hash, record->flags);
  scratch->record_bytes = ~0ULL;  // It cannot be sent as it is.
  if (slot_with(scratch, choose_bucket(scratch, hash), hash) != NO_SLOT) return;
  const bool has_room = userspace_backlog(scratch) < settings.ring_bytes / 2;
  if (has_room && area_end) {
    hand_over_sleeper(scratch, task, area_end);
    if (is_in_wait(task, switches)) return;
  }
  scratch->walk.next_word -= record->script_words;
  record->script_words = 0;
  record->hash = key_hash;
  record->flags &= ~(RECORD_UNFINISHED | RECORD_SLEEPER);
  record->walk_end = has_room ? WALK_UNREADABLE_STACK : WALK_COPY_EXHAUSTED;
}
