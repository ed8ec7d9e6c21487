// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A loop of page faults can fill a ring with one unfinished stack before userspace has answered
// the first. Equal stack bytes give an equal walk, so a hash of them can stand in for the frames.
#pragma once

#include "arch.h"
#include "ring.h"

enum {
  REPEAT_WORDS_PER_CALL = 8,
  MAX_REPEAT_BYTES = 16 << 10,
  LOWEST_ADDRESS_BITS = 16,  // Nothing is mapped below 64 KiB.
};

static long hash_stack_words(__u32 round, struct scratch** call) {
  struct scratch* scratch = *call;
  __u64 hash = scratch->record.stack_hash;
  const __u64 first = scratch->walk.next_word + (__u64)round * REPEAT_WORDS_PER_CALL;
#pragma unroll
  for (int i = 0; i < REPEAT_WORDS_PER_CALL; ++i) {
    __s64 inside = first + i - scratch->walk.last_word;
    __u64 index = first + i;
    OPAQUE(inside);
    OPAQUE(index);
    const __u64 word = scratch->words[index % FRAME_WORDS] & (inside >> 63);
    // A small number, such as a loop's counter, is neither a return address nor a frame pointer.
    hash = hash_add(hash, word & all_ones_unless_zero(word >> LOWEST_ADDRESS_BITS));
  }
  scratch->record.stack_hash = hash;
  return 0;
}

// False if it is not worth it: outside a burst, stacks seldom repeat before they are cached.
static __always_inline bool hash_unfinished_stack(struct scratch* scratch) {
  if (userspace_backlog(scratch) < settings.pile_bytes || scratch->walk.far_bytes) return false;
  if (scratch->record_bytes > MAX_REPEAT_BYTES || scratch->record.runtimes[ROLE_JIT]) return false;
  struct walk_state* walk = &scratch->walk;
  __u64 word = walk->next_word;
  OPAQUE(word);
  const struct walk_start* start = (const struct walk_start*)&scratch->words[word % FRAME_WORDS];
  __u64 hash = hash_add(hash_add(scratch->record.epoch + settings.seed, start->pc), start->sp);
  // Without frame pointers, fp is often a counter or points to data that the loop moves through.
  const bool fp_in_stack = start->fp - start->sp < MAX_STACK_COPY;
  hash = hash_add(hash, fp_in_stack ? start->fp : 0);
  scratch->record.stack_hash = hash_add(hash, HAS_LINK_REGISTER ? start->registers[REG_LINK] : 0);
  walk->next_word += (sizeof(*start) + start->sp - start->copy_address) / 8;
  walk->last_word = (scratch->record_bytes - sizeof(scratch->record)) / 8;
  bpf_loop(scratch->record_bytes / 8 / REPEAT_WORDS_PER_CALL, hash_stack_words, &scratch, 0);
  scratch->record.hash = hash_add(scratch->record.hash, scratch->record.stack_hash);
  // The key may be new although the stack is not.
  if (scratch->record.stack_hash == scratch->sent_stack_hash) {
    scratch->record_bytes =
        sizeof(scratch->record) + word * 8 + offsetof(struct walk_start, registers);
  }
  return true;
}
