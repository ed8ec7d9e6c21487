// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Looks a code address up in the tables of unwind rules.
#pragma once

#include "maps.h"

#define SEGMENT_ITEM(segment, array, index)                                   \
  ({                                                                          \
    __u64 place = (index);                                                    \
    OPAQUE(place);                                                            \
    &(segment)->array[place % (SEGMENT_BYTES / sizeof((segment)->array[0]))]; \
  })

// A step of a bisection without branches: neither the CPU nor the verifier has paths to guess.
static __always_inline __u64 skip_rows(const union rule_segment* segment, __u64 row, __u64 last,
                                       __u64 step, __u64 offset) {
  __s64 is_beyond = last - row - step;
  OPAQUE(is_beyond);
  step &= ~(is_beyond >> 63);
  is_beyond = offset - SEGMENT_ITEM(segment, rows, row + step)->offset;
  OPAQUE(is_beyond);
  return row + (step & ~(is_beyond >> 63));
}

// Null if its chunk has not been taught.
static __always_inline const struct unwind_rule* find_rule(const struct code_caches* caches,
                                                           __u64 code) {
  const __u64 tag = chunk_tag(code);
  const __u64 word =
      cached_word(&caches->chunks[chunk_set(tag) % CHUNK_SETS], tag, CHUNK_PLACE_BITS);
  const union rule_segment* segment =
      inner_element(&rule_segments, word / SEGMENT_PLACES % SEGMENT_NUMBERS, 0);
  if (!word || !segment) return NULL;

  const __u64 offset = code % CHUNK_BYTES;
  const __u64 chunk = word % SEGMENT_PLACES * CHUNK_ALIGNMENT;
  const __u64 block = chunk / 2 + offset / BLOCK_BYTES;
  const __u64 rows = (chunk + sizeof(struct chunk_index)) / sizeof(struct rule_row);
  __u64 row = rows + *SEGMENT_ITEM(segment, index_words, block);
  const __u64 last = rows + *SEGMENT_ITEM(segment, index_words, block + 1);
  enum { USUAL_ROWS = 16 };
  if (last - row >= USUAL_ROWS) {
#pragma unroll
    for (__u64 step = BLOCK_BYTES / 2; step >= USUAL_ROWS; step /= 2) {
      row = skip_rows(segment, row, last, step, offset);
    }
  }
#pragma unroll
  for (__u64 step = USUAL_ROWS / 2; step > 0; step /= 2) {
    row = skip_rows(segment, row, last, step, offset);
  }
  __u64 rule = SEGMENT_ITEM(segment, rows, row)->rule;
  OPAQUE(rule);
  return &segment->rules[rule % SEGMENT_RULES];
}
