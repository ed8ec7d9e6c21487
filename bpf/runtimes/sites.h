// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Remembers what was read of a script's functions, since a read costs as much as five known frames.
// No runtime tells when it frees code. But the innermost function is always read, and so is each
// that is young, and all of a process that has lately put one function in the place of another.
#pragma once

#include "script_frames.h"

enum {
  SITE_WAYS = 4,
  QUICK_SCRIPT_FRAMES = 32,  // In one call.
  // In units of 2^20 ns, about a millisecond.
  SETTLED_AGE = 200,
  LONGEST_TRUST = 100,
  AGE_PER_TRUST = 8,
  DISTRUST = 60000,
};

static __always_inline __u32* distrust_of(struct scratch* scratch) {
  return &scratch->script.distrusted_until[scratch->record.pid % SCRATCH_PROCESSES];
}

// For each sample.
static __always_inline void begin_sites(struct scratch* scratch, __u64 now_ns) {
  scratch->script.now = now_ns >> 20;
  scratch->script.site_salt = scratch->record.image + *distrust_of(scratch);
  scratch->script.jit.collections = 0;
}

static __always_inline struct script_site* site_set(struct scratch* scratch, __u64 tag) {
  __u64 first = (tag >> 32) * SITE_WAYS;
  OPAQUE(first);
  return &scratch->script_sites[first & (SCRIPT_SITES - SITE_WAYS)];
}

// The one with that tag, or else another.
static __always_inline struct script_site* find_site(struct scratch* scratch, __u64 tag) {
  struct script_site* set = site_set(scratch, tag);
  __u64 way = 0;
#pragma unroll
  for (__u64 i = 1; i < SITE_WAYS; ++i) way |= i & ~all_ones_unless_zero(set[i].tag ^ tag);
  OPAQUE(way);
  return &set[way % SITE_WAYS];
}

static __always_inline __u64 site_tag(const struct scratch* scratch, __u64 key) {
  return hash_add(scratch->script.site_salt, key);
}

// 0 if the site has that tag, and still holds.
static __always_inline __u64 must_be_read(const struct scratch* scratch,
                                          const struct script_site* site, __u64 tag) {
  const __u32 time_left = site->until - scratch->script.now - 1;
  return (site->tag ^ tag) | (LONGEST_TRUST - 1ULL - time_left) >> 63 |
         (__u8)(site->collections ^ scratch->script.jit.collections);
}

// A copy. If its function is 0, the caller fills it and then calls remember_site().
static __always_inline struct script_site* recall_site(struct scratch* scratch, __u64 key,
                                                       __u64 must_read) {
  struct script_state* script = &scratch->script;
  const __u64 tag = site_tag(scratch, key);
  struct script_site* site = &script->jit.site;
  *site = *find_site(scratch, tag);
  script->is_site_fresh = all_ones_unless_zero(must_be_read(scratch, site, tag) | must_read);
  site->function &= ~script->is_site_fresh;
  site->is_transient &= ~all_ones_unless_zero(site->tag ^ tag);
  script->is_site_new = site->tag ^ tag;
  site->tag = tag;
  return site;
}

static __always_inline bool is_distrusted(struct scratch* scratch) {
  return *distrust_of(scratch) - scratch->script.now <= DISTRUST;
}

__noinline int remember_site(__u32 scratch_index) {
  if (!HAS_SCRIPTS) return 0;
  struct scratch* scratch = scratch_at(scratch_index);
  if (!scratch || is_distrusted(scratch)) return 0;
  const __u32 now = scratch->script.now;
  struct script_site* fresh = &scratch->script.jit.site;
  struct script_site* site = find_site(scratch, fresh->tag);
  __u64 age = (__u16)(now - site->born);
  if (site->tag != fresh->tag) {
    struct script_site* set = site_set(scratch, fresh->tag);
    __u64 way = 0;
#pragma unroll
    for (__u64 i = 1; i < SITE_WAYS; ++i) {
      const __u64 is_older = (__s64)((__u64)(now + LONGEST_TRUST - set[way % SITE_WAYS].until) -
                                     (now + LONGEST_TRUST - set[i].until)) >>
                             63;
      way ^= (way ^ i) & is_older;
      OPAQUE(way);
    }
    site = &set[way % SITE_WAYS];
    age = 0;
  } else if (site->check != fresh->check) {
    if (!site->is_transient) *distrust_of(scratch) = now + DISTRUST;
    age = 0;
  }
  if (age > LONGEST_TRUST * AGE_PER_TRUST) age = LONGEST_TRUST * AGE_PER_TRUST;
  fresh->born = now - age;
  fresh->until = now + (age < SETTLED_AGE || fresh->is_transient ? 0 : age / AGE_PER_TRUST);
  fresh->collections = scratch->script.jit.collections;
  *site = *fresh;
  return 0;
}
