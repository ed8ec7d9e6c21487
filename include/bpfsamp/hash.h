// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The hash of keys and cache indexes. Both sides must compute the same values.
#pragma once

#include <linux/types.h>

static inline __u64 hash_scatter(__u64 value) { return value * 0x9e3779b97f4a7c15ULL; }

static inline __u64 hash_add(__u64 hash, __u64 word) {
  hash = hash_scatter(hash ^ word);
  return hash ^ (hash >> 29);
}
