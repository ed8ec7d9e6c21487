// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the walks of all runtimes have in common.
#pragma once

#include "../quick_walk.h"

// Null if the process has none in that role.
static __always_inline const struct runtime* runtime_of(const struct scratch* scratch,
                                                        enum runtime_role role) {
  const struct code_caches* caches = element(&code_caches, 0);
  const __u64 word = scratch->record.runtimes[role];
  __u64 index = runtime_index(word);
  OPAQUE(index);
  return caches && word ? &caches->runtimes[index % RUNTIME_SLOTS] : NULL;
}

static __always_inline bool has_runtime(const struct scratch* scratch) {
  const __u64* words = scratch->record.runtimes;
  return HAS_SCRIPTS && (words[ROLE_INTERPRETER] | words[ROLE_JIT]);
}

static __always_inline void push_script_frame(struct scratch* scratch, __u64 function,
                                              __u32 position, __u32 check) {
  push_frame(scratch, function);
  push_frame(scratch, (__u64)check << 32 | position);
}

// Where this scratch notes that userspace has heard of a function. `mark` is what it writes there.
static __always_inline __u32* told_function(struct scratch* scratch, __u64 function, __u32 check,
                                            __u32* mark) {
  __u64 hash = hash_add(hash_add(scratch->record.image, function), check);
  OPAQUE(hash);
  *mark = hash;
  return &scratch->script.told[(hash >> 32) % TOLD_FUNCTIONS];
}
