// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Finds a memory area in the kernel's own tree. bpf_find_vma would need the tree's lock, and works
// only once in an interrupt. Without the lock the tree may change under us, so it is only a guide:
// the area that it leads to must itself say that it holds the address.
#pragma once

#include "maps.h"

// lib/maple_tree.c: a node is its parent, N - 1 pivots and N slots. A pointer to it has its type.
enum {
  MAPLE_NODE_BYTES = 256,
  MAPLE_TYPE_SHIFT = 3,
  MAPLE_TYPE_MASK = 15,
  MAPLE_LEAF = 1,
  MAPLE_WITH_GAPS = 3,
  MAPLE_SLOTS_WITH_GAPS = 10,
  MAPLE_MAX_HEIGHT = 8,  // Enough for a million areas.
};

struct descent {
  struct scratch* scratch;
  __u64 address;
  __u64 entry;
  __u64 is_area;
};

static long descend(__u32 level, struct descent* descent) {
  const __u64* node = (const __u64*)(descent->entry & ~(__u64)(MAPLE_NODE_BYTES - 1));
  const __u64 type = descent->entry >> MAPLE_TYPE_SHIFT & MAPLE_TYPE_MASK;
  const __u64 is_narrow = ~all_ones_unless_zero(type ^ MAPLE_WITH_GAPS);
  __u64* pivots = descent->scratch->pivots;  // The stack has no room for them.
  bpf_probe_read_kernel(pivots, (MAPLE_SLOTS - 1) * sizeof(*pivots), node + 1);
  // The slot is the first whose pivot is not below the address. A later pivot of 0 is unused.
  __u64 slot = 0;
  __u64 passes = 1;
#pragma unroll
  for (int i = 0; i < MAPLE_SLOTS - 1; ++i) {
    if (i == MAPLE_SLOTS_WITH_GAPS - 1) passes &= ~is_narrow;
    __u64 is_below = (pivots[i] - descent->address) & ~pivots[i];
    if (i > 0) is_below &= -pivots[i];
    OPAQUE(is_below);
    passes &= is_below >> 63;
    slot += passes;
  }
  slot += MAPLE_SLOTS - (is_narrow & (MAPLE_SLOTS - MAPLE_SLOTS_WITH_GAPS));
  bpf_probe_read_kernel(&descent->entry, sizeof(descent->entry), node + slot);
  descent->is_area = type == MAPLE_LEAF;
  return descent->is_area;
}

// Of the present task. Null unless one holds the address.
static __always_inline const struct vm_area_struct* find_area(struct scratch* scratch,
                                                              __u64 address, __u64* start,
                                                              __u64* end) {
  const struct task_struct* task = (const struct task_struct*)bpf_get_current_task();
  const struct mm_struct* mm = BPF_CORE_READ(task, mm);
  struct descent descent = {scratch, address, (__u64)BPF_CORE_READ(mm, mm_mt.ma_root), false};
  bpf_loop(MAPLE_MAX_HEIGHT, descend, &descent, 0);
  const struct vm_area_struct* area = (const struct vm_area_struct*)descent.entry;
  if (!descent.is_area || !area) return NULL;
  *start = BPF_CORE_READ(area, vm_start);
  *end = BPF_CORE_READ(area, vm_end);
  return address - *start < *end - *start && BPF_CORE_READ(area, vm_mm) == mm ? area : NULL;
}

// For the record. Userspace could not tell: nothing announces that memory was moved or unmapped.
static __always_inline __u64 data_area_of(struct scratch* scratch, __u64 address) {
  __u64 start, end;
  const struct vm_area_struct* area = find_area(scratch, address, &start, &end);
  if (!area) return DATA_UNKNOWN;
  const struct inode* inode = BPF_CORE_READ(area, vm_file, f_inode);
  if (inode) return DATA_FIRST_FILE + BPF_CORE_READ(inode, i_ino);
  if (BPF_CORE_READ(area, vm_ops)) return DATA_UNKNOWN;
  const struct mm_struct* mm = bpf_get_current_task_btf()->mm;
  if (mm->start_brk <= address && address < mm->brk + STACK_PAGE - 1) return DATA_HEAP;
  const bool is_stack =
      scratch->record.user_sp - start < end - start || mm->start_stack - start < end - start;
  return is_stack ? DATA_STACK : DATA_ANONYMOUS;
}

static __always_inline __u64 change_time(const struct inode* inode) {
  enum { SECOND = 1000000000, WAS_QUERIED = 1U << 31 };  // stat() sets that bit.
  if (bpf_core_field_exists(inode->i_ctime_sec)) {
    return BPF_CORE_READ(inode, i_ctime_sec) * SECOND +
           (BPF_CORE_READ(inode, i_ctime_nsec) & ~WAS_QUERIED);
  }
  if (bpf_core_field_exists(inode->__i_ctime)) {
    return BPF_CORE_READ(inode, __i_ctime.tv_sec) * SECOND +
           BPF_CORE_READ(inode, __i_ctime.tv_nsec);
  }
  return BPF_CORE_READ(inode, i_ctime.tv_sec) * SECOND + BPF_CORE_READ(inode, i_ctime.tv_nsec);
}
