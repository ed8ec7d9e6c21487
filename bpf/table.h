// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Counts a sample under the hash of its key. Only a new key costs a record.
#pragma once

#include "ring.h"

static __always_inline struct hist_sums* hist_sums_of(__u32 bucket, __u64 way) {
  if (!settings.hist) return NULL;
  struct hist_bucket* pair = element(&hists, bucket);
  if (!pair) return NULL;
  OPAQUE(pair);
  return &pair->hists[way];
}

static __always_inline void add_sample(struct slot* slot, struct hist_sums* sums,
                                       const struct record* record) {
  FRESH(slot->begun) += 1;
  barrier();
  if (sums) {
    const __u64 value = record->hist_value;
    sums->low_sum += (__u32)value;
    sums->high_sum += value >> 32;
    if (value < sums->min) sums->min = value;
    if (value > sums->max) sums->max = value;
  }
  barrier();
  FRESH(slot->tally.total) += record->period;
  FRESH(slot->tally.samples) += 1;
}

static __always_inline __u64 claim(const struct slot* slot) {
  return (__u32)(slot->tally.samples - slot->floor);
}

static __always_inline bool has_place_for(const struct bucket* bucket, __u64 hash) {
  return bucket->slots[0].hash == hash || bucket->slots[1].hash == hash ||
         !bucket->slots[1].hash;  // The first fills first.
}

// False if the ring is full. The table is then unchanged, so no earlier sample is lost.
static __always_inline bool count_sample(struct scratch* scratch) {
  struct record* record = &scratch->record;
  const __u64 hash = hash_add(record->hash, settings.seed) | 1;
  const __u32 first_bucket = record->scratch * (settings.bucket_mask + 1);
  __u32 index = first_bucket + ((hash >> 32) & settings.bucket_mask);
  struct bucket* bucket = element(&buckets, index);
  if (!bucket) return false;
  // Without a second choice, three keys that share a bucket would evict each other for ever,
  // however empty the table.
  if (!has_place_for(bucket, hash)) {
    const __u32 second_index = first_bucket + ((hash >> 8) & settings.bucket_mask);
    struct bucket* second = element(&buckets, second_index);
    if (second && has_place_for(second, hash)) {
      index = second_index;
      bucket = second;
    }
  }

  __u64 way = bucket->slots[1].hash == hash;
  OPAQUE(way);
  way &= 1;
  if (bucket->slots[way].hash == hash) {
    add_sample(&bucket->slots[way], hist_sums_of(index, way), record);
    return true;
  }

  way = (claim(&bucket->slots[1]) - claim(&bucket->slots[0])) >> 63;
  OPAQUE(way);
  __u64 other = way ^ 1;
  OPAQUE(other);
  struct slot* slot = &bucket->slots[way & 1];
  struct slot* survivor = &bucket->slots[other & 1];
  struct hist_sums* sums = hist_sums_of(index, way & 1);
  record->hash = hash;
  record->slot = (index - first_bucket) * 2 + way;
  record->before = slot->tally;
  if (sums) record->hist_before = *sums;
  if (!send_record(scratch)) return false;

  // A key that has gone quiet must not keep its place for ever.
  if (slot->hash) survivor->floor += (claim(survivor) + 31) / 32;
  slot->hash = hash;
  slot->floor = slot->tally.samples;
  if (sums) sums->min = sums->max = record->hist_value;
  add_sample(slot, sums, record);
  return true;
}
