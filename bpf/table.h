// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Counts a sample under the hash of its key. Only a new key costs a record.
#pragma once

#include "ring.h"

static __always_inline struct spread* spread_of(__u32 bucket, __u64 way) {
  if (!settings.hist) return NULL;
  struct spread_bucket* pair = element(&spreads, bucket);
  if (!pair) return NULL;
  OPAQUE(pair);
  return &pair->spreads[way];
}

static __always_inline void add_sample(struct slot* slot, struct spread* spread,
                                       const struct record* record) {
  FRESH(slot->begun) += 1;
  barrier();
  if (spread) {
    const __u64 value = record->hist_value;
    spread->low_sum += (__u32)value;
    spread->high_sum += value >> 32;
    if (value < spread->min) spread->min = value;
    if (value > spread->max) spread->max = value;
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
static __always_inline bool count_sample(struct lane* lane) {
  struct record* record = &lane->record;
  const __u64 hash = hash_add(record->hash, settings.seed) | 1;
  const __u32 first_bucket = record->lane * (settings.bucket_mask + 1);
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
    add_sample(&bucket->slots[way], spread_of(index, way), record);
    return true;
  }

  way = (claim(&bucket->slots[1]) - claim(&bucket->slots[0])) >> 63;
  OPAQUE(way);
  __u64 other = way ^ 1;
  OPAQUE(other);
  struct slot* slot = &bucket->slots[way & 1];
  struct slot* survivor = &bucket->slots[other & 1];
  struct spread* spread = spread_of(index, way & 1);
  record->hash = hash;
  record->slot = (index - first_bucket) * 2 + way;
  record->before = slot->tally;
  if (spread) record->spread_before = *spread;
  if (!send_record(lane)) return false;

  // A key that has gone quiet must not keep its place for ever.
  if (slot->hash) survivor->floor += (claim(survivor) + 31) / 32;
  slot->hash = hash;
  slot->floor = slot->tally.samples;
  if (spread) spread->min = spread->max = record->hist_value;
  add_sample(slot, spread, record);
  return true;
}
