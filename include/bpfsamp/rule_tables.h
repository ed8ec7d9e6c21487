// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The unwind rules of whole stretches of code, which all processes and queries share.
// A file's code is taught in chunks. Chunks are appended to segments, which are made as they are
// needed and dropped whole.
#pragma once

#include "bpfsamp/hash.h"
#include "bpfsamp/unwind_rule.h"

enum {
  CHUNK_BYTES = 1 << 16,  // Of code.
  BLOCK_BYTES = 256,
  CHUNK_BLOCKS = CHUNK_BYTES / BLOCK_BYTES,
  SEGMENT_BYTES = 2 << 20,
  SEGMENT_RULES = 2048,
  SEGMENT_NUMBERS = 16,
  CHUNK_ALIGNMENT = 128,  // Within a segment.
  SEGMENT_PLACES = SEGMENT_BYTES / CHUNK_ALIGNMENT,
  CHUNK_PLACE_BITS = 18,  // A segment's number times SEGMENT_PLACES, plus the place within it.
};

// Holds from its offset into the chunk up to the next row.
struct rule_row {
  __u16 offset;
  __u16 rule;  // Among those of the segment.
};

// Followed by its rows, of which the first is at offset 0.
struct chunk_index {
  // For each block, the row that holds at its first byte; then the last row.
  __u16 rows[CHUNK_BLOCKS + 2];
};

union rule_segment {
  struct unwind_rule rules[SEGMENT_RULES];  // The chunks follow. Rule 0 is RULE_ASK.
  struct rule_row rows[SEGMENT_BYTES / sizeof(struct rule_row)];
  __u16 index_words[SEGMENT_BYTES / 2];
};

// Of a code address in a file. Leaves room for a place in one word.
static inline __u64 chunk_tag(__u64 code) { return code << 2 >> CHUNK_PLACE_BITS; }
static inline __u32 chunk_set(__u64 tag) { return hash_scatter(tag) >> 40; }

// Stands in for the code address of generated code, whose rules belong to one process image.
static inline __u64 generated_code_key(__u64 image, __u64 address) {
  return hash_add(image, address / CHUNK_BYTES) * CHUNK_BYTES + address % CHUNK_BYTES;
}
