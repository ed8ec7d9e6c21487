// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The file behind a descriptor of the present task, as that task would name it. The kernel's
// helper for this is not open to tracing programs.
#pragma once

#include "maps.h"

struct qstr {
  __u32 len;
  const char* name;
} RELOCATED;

struct dentry_operations {
  void* d_dname;
} RELOCATED;

struct dentry {
  struct dentry* d_parent;
  struct qstr d_name;
  const struct dentry_operations* d_op;
  struct super_block* d_sb;
} RELOCATED;

struct vfsmount {
  struct dentry* mnt_root;
} RELOCATED;

struct mount {
  struct mount* mnt_parent;
  struct dentry* mnt_mountpoint;
  struct vfsmount mnt;
} RELOCATED;

struct path {
  struct vfsmount* mnt;
  struct dentry* dentry;
} RELOCATED;

struct fdtable {
  unsigned int max_fds;
  struct file** fd;
} RELOCATED;

struct files_struct {
  struct fdtable* fdt;
} RELOCATED;

struct fs_struct {
  struct path root;
} RELOCATED;

struct task_struct___files {
  struct files_struct* files;
  struct fs_struct* fs;
} RELOCATED;

struct file___named {
  struct path f_path;
} RELOCATED;

struct super_block___typed {
  unsigned long s_magic;
} RELOCATED;

enum {
  PATH_END = 254,  // Where its final 0 is, so that it never fills a text.
  PATH_PREFIX_BYTES = 8,
  MAX_PATH_STEPS = 160,
  PIPE_MAGIC = 0x50495045,
  SOCKET_MAGIC = 0x534f434b,
};

// The path is spelled from its end, in memory that the query's code does not need meanwhile.
struct path_walk {
  struct query_frame* frame;
  const struct dentry* dentry;
  const struct vfsmount* mount;
  const struct dentry* root;
  const struct vfsmount* root_mount;
  __u64 is_whole;
};

static __always_inline __u64* path_start(struct query_frame* frame) {
  return &frame->temporaries[MAX_TEMPORARIES - 1];
}

// False if there is no room.
static __always_inline bool prepend(struct query_frame* frame, const void* bytes, __u64 size,
                                    __u64 spare) {
  const __u64 start = FRESH(*path_start(frame));
  if (size + spare > start) return false;
  __u64 at = *path_start(frame) = start - size;
  OPAQUE(at);
  OPAQUE(size);
  bpf_probe_read_kernel((char*)frame->temporaries + (at & 0xff), size & 0xff, bytes);
  return true;
}

#define PREPEND_LITERAL(frame, literal)            \
  ({                                               \
    const char bytes[PATH_PREFIX_BYTES] = literal; \
    prepend(frame, bytes, sizeof(literal) - 1, 0); \
  })

static __always_inline bool prepend_name(struct query_frame* frame, const struct dentry* dentry) {
  return prepend(frame, BPF_CORE_READ(dentry, d_name.name), BPF_CORE_READ(dentry, d_name.len),
                 PATH_PREFIX_BYTES);
}

static long climb_path(__u32 round, struct path_walk* at) {
  const struct dentry* dentry = at->dentry;
  const struct vfsmount* mounted = at->mount;
  at->is_whole = dentry == at->root && mounted == at->root_mount;
  if (at->is_whole) return 1;
  if (dentry == BPF_CORE_READ(mounted, mnt_root)) {
    const __u64 within =
        __builtin_preserve_field_info(((struct mount*)0)->mnt, BPF_FIELD_BYTE_OFFSET);
    const struct mount* mount = (const void*)mounted - within;
    const struct mount* parent = BPF_CORE_READ(mount, mnt_parent);
    at->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
    at->mount = (const void*)parent + within;
    return at->is_whole = parent == mount;
  }
  at->dentry = BPF_CORE_READ(dentry, d_parent);
  if (at->dentry == dentry || !prepend_name(at->frame, dentry)) return 1;
  PREPEND_LITERAL(at->frame, "/");
  return 0;
}

// The string's address, or all ones if the descriptor is not open.
static __always_inline __u64 spell_path(struct query_frame* frame, __u64 descriptor) {
  const struct task_struct___files* task = (const void*)bpf_get_current_task();
  const struct fdtable* table = BPF_CORE_READ(task, files, fdt);
  const struct file___named* file = NULL;
  if ((__u32)descriptor < BPF_CORE_READ(table, max_fds))
    bpf_probe_read_kernel(&file, sizeof(void*), BPF_CORE_READ(table, fd) + (__u32)descriptor);
  if (!file) return ~0ULL;
  const struct dentry* dentry = BPF_CORE_READ(file, f_path.dentry);
  *path_start(frame) = PATH_END;
  ((char*)frame->temporaries)[PATH_END] = 0;
  if (BPF_CORE_READ(dentry, d_op, d_dname) && BPF_CORE_READ(dentry, d_parent) == dentry) {
    // Without inode numbers, so that all of a kind add up.
    const struct super_block___typed* type = (const void*)BPF_CORE_READ(dentry, d_sb);
    const __u64 magic = BPF_CORE_READ(type, s_magic);
    prepend_name(frame, dentry);
    if (magic == PIPE_MAGIC) {
      PREPEND_LITERAL(frame, "pipe");
    } else if (magic == SOCKET_MAGIC) {
      PREPEND_LITERAL(frame, "socket:");
    }
  } else {
    struct path_walk at = {frame,
                           dentry,
                           BPF_CORE_READ(file, f_path.mnt),
                           BPF_CORE_READ(task, fs, root.dentry),
                           BPF_CORE_READ(task, fs, root.mnt),
                           false};
    bpf_loop(MAX_PATH_STEPS, climb_path, &at, 0);
    if (!at.is_whole) PREPEND_LITERAL(frame, "...");
    if (FRESH(*path_start(frame)) == PATH_END) PREPEND_LITERAL(frame, "/");
  }
  return address_of(frame, frame->temporaries) + FRESH(*path_start(frame));
}
