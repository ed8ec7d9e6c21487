// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Only arrays and rings: they need no locks, so they hold in NMI context, and userspace reaches
// them through mapped memory. A map syscall would silently suppress samples on its CPU.
#pragma once

#include "kernel_types.h"

// Userspace sets the sizes.
#define MAPPED_ARRAY(name, value_type)      \
  struct {                                  \
    __uint(type, BPF_MAP_TYPE_ARRAY);       \
    __uint(map_flags, BPF_F_MMAPABLE);      \
    __uint(max_entries, 1);                 \
    __uint(key_size, sizeof(__u32));        \
    __uint(value_size, sizeof(value_type)); \
  } name SEC(".maps")

// Userspace makes these, so the type of the inner maps here means nothing.
#define ARRAY_OF_MAPS(name)                   \
  struct {                                    \
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); \
    __uint(max_entries, 1);                   \
    __uint(key_size, sizeof(__u32));          \
    __array(                                  \
        values, struct {                      \
          __uint(type, BPF_MAP_TYPE_RINGBUF); \
          __uint(max_entries, 65536);         \
        });                                   \
  } name SEC(".maps")

// A value goes with its task.
#define TASK_STORAGE(name, value_type)       \
  struct {                                   \
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE); \
    __uint(map_flags, BPF_F_NO_PREALLOC);    \
    __type(key, int);                        \
    __type(value, value_type);               \
  } name SEC(".maps")

static __always_inline void* element(void* map, __u32 index) {
  return bpf_map_lookup_elem(map, &index);
}

static __always_inline void* inner_element(void* maps, __u32 map_index, __u32 index) {
  void* map = element(maps, map_index);
  return map ? element(map, index) : NULL;
}
