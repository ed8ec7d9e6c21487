// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Only arrays and rings: they need no locks, so they hold in NMI context, and userspace reaches
// them through mapped memory. A map syscall would silently suppress samples on its CPU.
#pragma once

#include "bpfsamp/caches.h"
#include "bpfsamp/records.h"
#include "kernel_types.h"

const volatile struct settings settings;

// Userspace sets the sizes.
#define MAPPED_ARRAY(name, value_type)      \
  struct {                                  \
    __uint(type, BPF_MAP_TYPE_ARRAY);       \
    __uint(map_flags, BPF_F_MMAPABLE);      \
    __uint(max_entries, 1);                 \
    __uint(key_size, sizeof(__u32));        \
    __uint(value_size, sizeof(value_type)); \
  } name SEC(".maps")

// Each event has its own.
MAPPED_ARRAY(scratches, struct scratch);
MAPPED_ARRAY(buckets, struct bucket);
MAPPED_ARRAY(hists, struct hist_bucket);

// All events share these.
MAPPED_ARRAY(caches, struct caches);
MAPPED_ARRAY(spaces, struct space);
MAPPED_ARRAY(members, __u64);  // A bit for each process ID.

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __array(
      values, struct {
        __uint(type, BPF_MAP_TYPE_RINGBUF);
        __uint(max_entries, 65536);
      });
} rings SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
} scope_cgroup SEC(".maps");

static __always_inline void* element(void* map, __u32 index) {
  return bpf_map_lookup_elem(map, &index);
}
