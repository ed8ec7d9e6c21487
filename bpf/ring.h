// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Records leave through one ring per CPU, since a shared ring's lock fails in NMI context.
#pragma once

#include "maps.h"

static __always_inline void* ring_of(const struct scratch* scratch) {
  return element(&rings, scratch->record.scratch / MAX_SCRATCHES);
}

static __always_inline __u64 ring_backlog(void* ring) {
  return bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA);
}

// With the records that have left the rings and still wait for their answers.
static __always_inline __u64 userspace_backlog(const struct scratch* scratch) {
  void* ring = ring_of(scratch);
  const struct query_state* query = element(&query_state, 0);
  return ring && query ? ring_backlog(ring) + query->backlog : settings.ring_bytes;
}

// A wake-up costs more than a sample. It is worth it when records pile up, or when userspace has
// something to teach that will keep later samples in the kernel.
static __always_inline bool send_record(struct scratch* scratch) {
  void* ring = ring_of(scratch);
  __u64 size = scratch->record_bytes;
  if (!ring || size > sizeof(scratch->record) + sizeof(scratch->words)) return false;
  const __u64 now = bpf_ktime_get_ns();
  scratch->record.time = now;
  const __u64 backlog = ring_backlog(ring);
  const __u64 pile = settings.pile_bytes;
  const __u64 teaches = (scratch->record.flags & ~(RECORD_UNLOCATED | RECORD_SCRIPT_CUT)) |
                        scratch->record.unknown_file.address | scratch->wants_wake;
  __u64 wake = BPF_RB_NO_WAKEUP;
  if ((backlog < pile + scratch->walk.far_bytes && backlog + size + BPF_RINGBUF_HDR_SZ >= pile) ||
      ((teaches || backlog >= pile) && now - scratch->last_wake > settings.wake_gap_ns)) {
    scratch->last_wake = now;
    scratch->wants_wake = false;
    wake = BPF_RB_FORCE_WAKEUP;
  }
  OPAQUE(size);  // The verifier of 6.1 may have forgotten the test above.
  if (bpf_ringbuf_output(ring, &scratch->record, size & 0xffff, wake) != 0) return false;
  if (scratch->record.stack_hash) scratch->sent_stack_hash = scratch->record.stack_hash;
  return true;
}
