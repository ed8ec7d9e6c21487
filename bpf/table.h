// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Counts a sample under the hash of its key. Only a new key costs a record.
#pragma once

#include "ring.h"

static __always_inline struct bucket* bucket_at(struct scratch* scratch, __u64 index) {
  OPAQUE(index);
  return (struct bucket*)(scratch + 1) + (index & settings.bucket_mask);
}

static __always_inline struct slot* slot_at(struct scratch* scratch, __u64 number) {
  OPAQUE(number);
  return (struct slot*)(scratch + 1) + (number & (settings.bucket_mask * 2 + 1));
}

// Only for a query with a histogram.
static __always_inline struct hist_sums* hist_sums_at(struct scratch* scratch, __u64 number) {
  if (!settings.hist) return NULL;
  struct hist_sums* sums =
      (struct hist_sums*)(slot_at(scratch, number) + 2 * (settings.bucket_mask + 1));
  OPAQUE(sums);
  return sums;
}

static __always_inline __u8* change_mark_at(struct scratch* scratch, __u64 number) {
  const __u64 slots = 2 * (settings.bucket_mask + 1);
  OPAQUE(number);
  return (__u8*)((struct slot*)(scratch + 1) + (settings.hist ? 2 : 1) * slots) +
         (number & (slots - 1));
}

_Static_assert(sizeof(struct hist_sums) == sizeof(struct slot), "They share an index.");

// The order of the stores lets userspace tell a slot that is being changed.
static __always_inline void add_sample(struct scratch* scratch, __u64 number) {
  const struct record* record = &scratch->record;
  struct slot* slot = slot_at(scratch, number);
  struct hist_sums* sums = hist_sums_at(scratch, number);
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
  store_barrier();
  FRESH(*change_mark_at(scratch, number)) = 1;
}

static __always_inline __u64 claim(const struct slot* slot) {
  return (__u32)(slot->tally.samples - slot->floor);
}

static __always_inline bool has_place_for(const struct bucket* bucket, __u64 hash) {
  return bucket->slots[0].hash == hash || bucket->slots[1].hash == hash ||
         !bucket->slots[1].hash;  // The first fills first.
}

// `hash` is of the record's key and frames.
static __always_inline __u64 slot_hash(const struct record* record, __u64 hash, __u64 flags) {
  hash = hash_add(hash, flags << 8 | record->walk_end);
  const __u64 is_per_process =
      settings.keys_per_process
          ? ~0ULL
          : all_ones_unless_zero(flags & (RECORD_UNLOCATED | RECORD_UNFINISHED));
  return hash_add(hash + (record->epoch & is_per_process), settings.seed) | 1;
}

// The first slot of the bucket for a hash. Without a second choice, three keys that share a bucket
// would evict each other for ever, however empty the table.
static __always_inline __u64 choose_bucket(struct scratch* scratch, __u64 hash) {
  const bool takes_second = !has_place_for(bucket_at(scratch, hash >> 32), hash) &&
                            has_place_for(bucket_at(scratch, hash >> 8), hash);
  return (hash >> (takes_second ? 8 : 32) & settings.bucket_mask) * 2;
}

// NO_SLOT if the bucket that begins at `first` lacks the hash.
static __always_inline __u32 slot_with(struct scratch* scratch, __u64 first, __u64 hash) {
  const struct bucket* bucket = bucket_at(scratch, first / 2);
  const __u64 not_second = all_ones_unless_zero(bucket->slots[1].hash ^ hash);
  return (first + 1 + not_second) |
         (not_second & all_ones_unless_zero(bucket->slots[0].hash ^ hash));
}

// Gives the lighter slot of a bucket to the record's key. NO_SLOT if the ring is full. The table is
// then unchanged, so no earlier sample is lost.
static __always_inline __u32 take_slot(struct scratch* scratch, __u64 first, __u64 hash) {
  struct record* record = &scratch->record;
  const struct bucket* bucket = bucket_at(scratch, first / 2);
  const __u64 number = first + ((claim(&bucket->slots[1]) - claim(&bucket->slots[0])) >> 63);
  struct slot* slot = slot_at(scratch, number);
  struct slot* survivor = slot_at(scratch, number ^ 1);
  struct hist_sums* sums = hist_sums_at(scratch, number);
  record->hash = hash;
  record->slot = number;
  record->before = slot->tally;
  if (settings.hist) record->hist_before = *sums;
  if (!send_record(scratch)) return NO_SLOT;

  // A key that has gone quiet must not keep its place for ever.
  if (slot->hash) survivor->floor += (claim(survivor) + 31) / 32;
  slot->hash = hash;
  slot->floor = slot->tally.samples;
  if (settings.hist) sums->min = sums->max = record->hist_value;
  return number;
}

enum counting { NOT_COUNTED, NEW_KEY, KNOWN_KEY };

// `number` is NO_SLOT unless the record's slot has been found already.
static __always_inline enum counting count_sample(struct scratch* scratch, __u32 number) {
  enum counting counting = KNOWN_KEY;
  if (number == NO_SLOT) {
    const __u64 hash = slot_hash(&scratch->record, scratch->record.hash, scratch->record.flags);
    const __u64 first = choose_bucket(scratch, hash);
    number = slot_with(scratch, first, hash);
    if (number == NO_SLOT) {
      number = take_slot(scratch, first, hash);
      if (number == NO_SLOT) return NOT_COUNTED;
      counting = NEW_KEY;
    }
  }
  add_sample(scratch, number);
  return counting;
}
