// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Hands a walk over to userspace. The nearest bytes of the stack travel in the sample's record;
// farther pages go straight into the ring ahead of it.
#pragma once

#include "arch.h"
#include "mappings.h"
#include "return_probes.h"
#include "ring.h"
#include "stack_window.h"

enum {
  UNBOUNDED_COPY = 32 << 10,  // Of a stack whose end is not known.
  LARGEST_STACK = 8 << 20,
  STACK_END_COPY = 64 << 10,  // Of each end of a stack that is too long to send.
  OTHER_STACK_PAGES = 3,
  MAX_CHAIN_LINKS = 48,
};

struct copy_call {
  struct scratch* scratch;
  __u64 next;
  __u64 end;
  __u64 fp;
};

static long copy_near_page(__u32 round, struct copy_call* call) {
  struct scratch* scratch = call->scratch;
  const __u64 from = call->next;
  __u64 end = (from | (STACK_PAGE - 1)) + 1;
  if (end > call->end) end = call->end;
  __u64 size = end - from;
  __u64 at = scratch->record_bytes - sizeof(scratch->record);
  OPAQUE(size);
  OPAQUE(at);
  if (size == 0 || size > STACK_PAGE || at > sizeof(scratch->words) - STACK_PAGE) return STEP_STOP;
  if (bpf_probe_read_user((char*)scratch->words + at, size, (const void*)from) != 0)
    return STEP_STOP;
  scratch->record_bytes += size;
  call->next = end;
  return STEP_ON;
}

// Goes on past a page that cannot be read: a large buffer leaves some untouched.
static long send_far_page(__u32 round, struct copy_call* call) {
  struct scratch* scratch = call->scratch;
  const __u64 address = call->next;
  void* ring = ring_of(scratch);
  if (!ring || address >= call->end) return STEP_STOP;
  call->next = address + STACK_PAGE;
  __u64 word;
  if (bpf_probe_read_user(&word, sizeof(word), (const void*)address) != 0) return STEP_ON;
  struct memory_piece* page = bpf_ringbuf_reserve(ring, sizeof(*page) + STACK_PAGE, 0);
  if (!page) return STEP_STOP;
  page->mark = MEMORY_PIECE_MARK;
  page->event = settings.event;
  page->scratch = scratch->record.scratch;
  page->serial = scratch->walk.copy_serial;
  page->address = address;
  if (bpf_probe_read_user(page + 1, STACK_PAGE, (const void*)address) != 0) {
    bpf_ringbuf_discard(page, BPF_RB_NO_WAKEUP);
    return STEP_ON;
  }
  bpf_ringbuf_submit(page, BPF_RB_NO_WAKEUP);
  scratch->walk.far_bytes += sizeof(*page) + STACK_PAGE + BPF_RINGBUF_HDR_SZ;
  return STEP_ON;
}

// Stops where the chain of frame pointers leaves [next, end), or with fp 0 if it is no chain.
static long follow_chain(__u32 round, struct copy_call* call) {
  if (call->fp - call->next >= call->end - call->next) {
    if (round == 0) call->fp = 0;
    return STEP_STOP;
  }
  __u64 link[2];
  bpf_probe_read_user(link, sizeof(link), (const void*)call->fp);
  const bool returns_to_code =
      HAS_BACK_CHAIN ||
      load_mapping(call->scratch->record.scratch, link[1] & RETURN_ADDRESS_MASK) != NO_CODE;
  call->fp = returns_to_code && round < MAX_CHAIN_LINKS - 1 ? link[0] : 0;
  return STEP_ON;
}

// 0 if unknown. C libraries keep a thread's control block at the end of its stack.
static __always_inline __u64 end_of_stack(const struct walk_state* walk, struct task_struct* task,
                                          __u64 sp) {
  if (walk->stack_top - sp <= LARGEST_STACK) return walk->stack_top;
  const __u64 block = thread_control_block(task);
  return block - sp <= LARGEST_STACK ? block : 0;
}

// Appends scratch->walk's registers to the record. The stack's bytes are to follow.
static __always_inline const struct walk_start* begin_hand_over(struct scratch* scratch,
                                                                struct task_struct* task) {
  struct walk_state* walk = &scratch->walk;
  __u64 word = walk->next_word;
  OPAQUE(word);
  struct walk_start* start = (struct walk_start*)&scratch->words[word % FRAME_WORDS];
  start->pc = walk->pc;
  start->sp = walk->sp;
  start->fp = walk->fp;
  start->copy_serial = ++walk->copy_serial;
  start->is_unproven = walk->is_unproven;
  // An epilogue's rules can point below sp. Another page there may be unmapped.
  const __u64 page = walk->sp & ~(__u64)(STACK_PAGE - 1);
  const __u64 first = walk->sp - RED_ZONE > page ? walk->sp - RED_ZONE : page;
  start->copy_address = first & ~7ULL;
  bpf_probe_read_kernel(start->registers,
                        sizeof(struct registers) < sizeof(start->registers)
                            ? sizeof(struct registers)
                            : sizeof(start->registers),
                        user_registers(task));
  scratch->record.flags |= RECORD_UNFINISHED;
  scratch->record_bytes = sizeof(scratch->record) + word * 8 + sizeof(*start);
  return start;
}

// Appends what userspace needs to go on from scratch->walk's registers, in about `room` bytes.
__noinline int hand_over(__u32 scratch_index, __u64 room) {
  struct scratch* scratch = scratch_at(scratch_index);
  if (!scratch) return 0;
  struct task_struct* task = bpf_get_current_task_btf();
  struct walk_state* walk = &scratch->walk;
  const __u64 first = begin_hand_over(scratch, task)->copy_address;
  const __u64 page = walk->sp & ~(__u64)(STACK_PAGE - 1);
  const __u64 known_end = end_of_stack(walk, task, walk->sp);
  struct copy_call call = {scratch, first, known_end ?: page + UNBOUNDED_COPY, 0};
  // Most of so long a stack is usually one frame, which a walk steps over.
  const bool sends_both_ends =
      known_end && (known_end - page > MAX_STACK_COPY || known_end - page > room);
  __u64 share = room & ~(__u64)(STACK_PAGE - 1);
  if (sends_both_ends) share = room / 2 < STACK_END_COPY ? room / 2 & -STACK_PAGE : STACK_END_COPY;
  if (call.end > page + STACK_PAGE + share) call.end = page + STACK_PAGE + share;
  const __u64 first_word = (scratch->record_bytes - sizeof(scratch->record)) / 8;
  bpf_loop(NEAR_STACK_COPY / STACK_PAGE, copy_near_page, &call, 0);
  undo_return_probes(scratch, task, first_word, first, call.next - first);
  if (call.next < call.end) {
    call.next &= ~(__u64)(STACK_PAGE - 1);
    bpf_loop(MAX_STACK_COPY / STACK_PAGE, send_far_page, &call, 0);
  }
  if (sends_both_ends) {
    call.next = (known_end - share) & ~(__u64)(STACK_PAGE - 1);
    call.end = known_end;
    bpf_loop(share / STACK_PAGE + 1, send_far_page, &call, 0);
  }

  // Signal handlers and Go's runtime may be on another stack, from which frame pointers lead back.
  if (room < UNBOUNDED_COPY) return 0;
  call.next = page;
  call.fp = HAS_BACK_CHAIN ? walk->sp : walk->fp;
  bpf_loop(MAX_CHAIN_LINKS, follow_chain, &call, 0);
  if (call.fp == 0) return 0;
  call.next = call.fp & ~(__u64)(STACK_PAGE - 1);
  call.end = end_of_stack(walk, task, call.fp) ?: call.next + OTHER_STACK_PAGES * STACK_PAGE;
  bpf_loop((room < MAX_STACK_COPY ? room : MAX_STACK_COPY) / 2 / STACK_PAGE, send_far_page, &call,
           0);
  return 0;
}
