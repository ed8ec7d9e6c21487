// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Counts a sample under the hash of its key. Only a new key costs a record.
#pragma once

#include "ring.h"

static __always_inline struct bucket* bucket_at(struct scratch* scratch, __u64 index) {
  OPAQUE(index);
  return (struct bucket*)(scratch + 1) + (index & settings.bucket_mask);
}

// Only for a query with a histogram.
static __always_inline struct hist_sums* hist_sums_of(struct scratch* scratch, __u64 index,
                                                      __u64 way) {
  if (!settings.hist) return NULL;
  struct hist_bucket* pair =
      (struct hist_bucket*)(bucket_at(scratch, index) + settings.bucket_mask + 1);
  OPAQUE(pair);
  return &pair->hists[way];
}

// The order of the stores lets userspace tell a slot that is being changed.
static __always_inline void add_sample(struct slot* slot, struct hist_sums* sums,
                                       const struct record* record) {
  FRESH(slot->begun) += 1;
  store_barrier();
  if (settings.hist) {
    const __u64 value = record->hist_value;
    sums->low_sum += (__u32)value;
    sums->high_sum += value >> 32;
    if (value < sums->min) sums->min = value;
    if (value > sums->max) sums->max = value;
  }
  FRESH(slot->tally.total) += record->period;
  store_barrier();
  FRESH(slot->tally.samples) += 1;
}

static __always_inline __u64 claim(const struct slot* slot) {
  return (__u32)(slot->tally.samples - slot->floor);
}

static __always_inline bool has_place_for(const struct bucket* bucket, __u64 hash) {
  return bucket->slots[0].hash == hash || bucket->slots[1].hash == hash ||
         !bucket->slots[1].hash;  // The first fills first.
}

static __always_inline __u64 slot_hash(const struct record* record) {
  return hash_add(record->hash, settings.seed) | 1;
}

static __always_inline bool has_key(struct scratch* scratch) {
  const __u64 hash = slot_hash(&scratch->record);
  const struct bucket* bucket = bucket_at(scratch, hash >> 32);
  if (!has_place_for(bucket, hash)) bucket = bucket_at(scratch, hash >> 8);
  return !(all_ones_unless_zero(bucket->slots[0].hash ^ hash) &
           all_ones_unless_zero(bucket->slots[1].hash ^ hash));
}

// False if the ring is full. The table is then unchanged, so no earlier sample is lost.
static __always_inline bool count_sample(struct scratch* scratch) {
  struct record* record = &scratch->record;
  const __u64 hash = slot_hash(record);
  __u64 index = hash >> 32;
  struct bucket* bucket = bucket_at(scratch, index);
  // Without a second choice, three keys that share a bucket would evict each other for ever,
  // however empty the table.
  if (!has_place_for(bucket, hash)) {
    struct bucket* second = bucket_at(scratch, hash >> 8);
    if (has_place_for(second, hash)) {
      index = hash >> 8;
      bucket = second;
    }
  }

  __u64 way = bucket->slots[1].hash == hash;
  OPAQUE(way);
  way &= 1;
  if (bucket->slots[way].hash == hash) {
    add_sample(&bucket->slots[way], hist_sums_of(scratch, index, way), record);
    return true;
  }

  way = (claim(&bucket->slots[1]) - claim(&bucket->slots[0])) >> 63;
  OPAQUE(way);
  __u64 other = way ^ 1;
  OPAQUE(other);
  struct slot* slot = &bucket->slots[way & 1];
  struct slot* survivor = &bucket->slots[other & 1];
  struct hist_sums* sums = hist_sums_of(scratch, index, way & 1);
  record->hash = hash;
  record->slot = (index & settings.bucket_mask) * 2 + way;
  record->before = slot->tally;
  if (settings.hist) record->hist_before = *sums;
  if (!send_record(scratch)) return false;

  // A key that has gone quiet must not keep its place for ever.
  if (slot->hash) survivor->floor += (claim(survivor) + 31) / 32;
  slot->hash = hash;
  slot->floor = slot->tally.samples;
  if (settings.hist) sums->min = sums->max = record->hist_value;
  add_sample(slot, sums, record);
  return true;
}
