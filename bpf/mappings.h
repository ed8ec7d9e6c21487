// SPDX-License-Identifier: MIT OR GPL-2.0-only
// From a run-time address to a code address. Userspace teaches only which file has which ID, so a
// process that lives for one sample needs nothing from it.
#pragma once

#include "areas.h"
#include "bpfsamp/code_address.h"
#include "tasks.h"

static __always_inline __u64 image_of(struct task_struct* task) {
  return hash_add(hash_add(task->group_leader->start_time + settings.file_seed, task->self_exec_id),
                  task->tgid);
}

// The stamp changes with the process, at every exec, and whenever code is mapped or unmapped.
// After dlclose, a dlopen can bring it back to its old value with other code in place. But that
// first asks for a new area, where this function sees it differ.
static __always_inline __u64 code_epoch(struct process_slot* slot, struct task_struct* task,
                                        __u64 image) {
  const __u64 stamp = hash_add(image, task->mm->exec_vm);
  if (FRESH(slot->stamp) != stamp) {
    __sync_fetch_and_add(&slot->epoch, 1);
    FRESH(slot->stamp) = stamp;
  }
  return hash_add(stamp, FRESH(slot->epoch));
}

static __always_inline struct process_slot* process_slot_of(__u32 pid) {
  struct code_caches* caches = element(&code_caches, 0);
  return caches ? &caches->processes[pid % PROCESS_SLOTS] : NULL;
}

static __always_inline void notice_new_area(struct task_struct* task) {
  struct process_slot* slot = process_slot_of(process_id(task));
  if (slot) code_epoch(slot, task, image_of(task));
}

static __always_inline void enter_process(struct scratch* scratch, struct task_struct* task) {
  struct record* record = &scratch->record;
  record->pid = process_id(task);
  struct process_slot* slot = process_slot_of(record->pid);
  if (!slot) return;
  record->image = image_of(task);
  const __u64 epoch = code_epoch(slot, task, record->image);
  scratch->walk.mapping.size &= ~all_ones_unless_zero(epoch ^ record->epoch);
  record->epoch = epoch;
  if (!HAS_SCRIPTS) return;
  for (int role = 0; role < ROLE_COUNT; ++role) {
    const __u64 word = FRESH(slot->runtimes[role]);
    record->runtimes[role] = word & ~all_ones_unless_zero(runtime_mismatch(word, record->image));
  }
}

// If the latest mapping holds a runtime that userspace has described, so does its process.
static __always_inline void notice_runtime(struct scratch* scratch) {
  struct code_caches* caches = element(&code_caches, 0);
  if (!caches) return;
  const struct mapping* mapping = &scratch->walk.mapping;
  // Only userspace can tell whose generated code that is.
  if (!mapping->to_code) {
    scratch->wants_wake |= !scratch->record.runtimes[ROLE_JIT];
    return;
  }
  const __u64 file = code_file(mapping->start + mapping->to_code);
  __u64 index =
      cached_word(&caches->runtime_files[file % RUNTIME_FILE_SETS], file, HASHED_VALUE_BITS);
  if (!index) return;
  OPAQUE(index);
  const struct runtime* runtime = &caches->runtimes[index % RUNTIME_SLOTS];
  const __u64 anchor = runtime->anchor - mapping->to_code;
  __u64 role = role_of(runtime->kind);
  OPAQUE(role);
  __u64* word = &scratch->record.runtimes[role % ROLE_COUNT];
  if (*word || anchor - mapping->start >= mapping->size) return;
  struct process_slot* slot = &caches->processes[scratch->record.pid % PROCESS_SLOTS];
  slot->runtimes[role % ROLE_COUNT] = *word =
      runtime_word(scratch->record.image, index % RUNTIME_SLOTS, anchor);
  __sync_fetch_and_add(&slot->epoch, 1);  // Its call sites were taken for native ones.
}

enum mapping_state { NO_CODE, UNKNOWN_FILE, MAPPED };

// `mapping` is its whole area. The program's own text waits for userspace's word; anything else is
// generated code until userspace says otherwise.
static __always_inline enum mapping_state read_anonymous(struct scratch* scratch,
                                                         const struct code_caches* caches,
                                                         __u64 address, struct mapping* mapping) {
  const struct moved_code* moved = caches->moved_code[scratch->record.pid % MOVED_CODE_SETS];
#pragma nounroll
  for (int way = 0; way < MOVED_CODE_WAYS; ++way) {
    const struct mapping copy = FRESH(moved[way].mapping);
    if (moved_code_check(scratch->record.image, &copy) == moved[way].check &&
        address - copy.start < copy.size) {
      *mapping = copy;
      return MAPPED;
    }
  }
  const struct mm_struct* mm = bpf_get_current_task_btf()->mm;
  if (address - mm->start_code >= mm->end_code - mm->start_code) return MAPPED;
  if (!scratch->record.unknown_file.address)
    scratch->record.unknown_file = (struct unknown_file){.address = address};
  return UNKNOWN_FILE;
}

static __always_inline enum mapping_state read_mapping(struct scratch* scratch, __u64 address,
                                                       struct mapping* mapping) {
  const struct code_caches* caches = element(&code_caches, 0);
  __u64 start, end;
  const struct vm_area_struct* area = find_area(scratch, address, &start, &end);
  if (!area || !caches || !(BPF_CORE_READ(area, vm_flags) & VM_EXEC)) return NO_CODE;
  *mapping = (struct mapping){start, end - start, 0};

  struct unknown_file file = {.address = address};
  const struct inode* inode = BPF_CORE_READ(area, vm_file, f_inode);
  if (inode) {
    const __u64 content = file_content(BPF_CORE_READ(inode, i_size), change_time(inode));
    file.device = BPF_CORE_READ(inode, i_sb, s_dev);
    file.content = content;
    file.identity =
        file_identity(settings.file_seed, file.device, BPF_CORE_READ(inode, i_ino), content);
  } else if (BPF_CORE_READ(area, vm_ops)) {
    // The kernel's own code, such as the vDSO, of which a 32-bit process has another.
    file.identity =
        file_identity(settings.file_seed, 0, (__u64)BPF_CORE_READ(area, vm_private_data),
                      all_ones_unless_zero(start >> 32));
  }
  __u64 word = GENERATED_CODE;
  if (file.identity) {
    word = cached_word(&caches->files[hashed_set(file.identity) % FILE_SETS],
                       hashed_tag(file.identity), HASHED_VALUE_BITS);
    if (!word) {
      if (!scratch->record.unknown_file.address) scratch->record.unknown_file = file;
      return UNKNOWN_FILE;
    }
  }
  if ((__u32)word == GENERATED_CODE) return read_anonymous(scratch, caches, address, mapping);
  const __u64 offset = BPF_CORE_READ(area, vm_pgoff) << settings.page_shift;
  if ((offset | (offset + mapping->size)) >> CODE_OFFSET_BITS) return NO_CODE;
  mapping->to_code = code_in_file(word, offset) - start;
  return MAPPED;
}

// Makes the mapping that holds `address` the latest. Global, so that the verifier checks it once.
__noinline enum mapping_state load_mapping(__u32 scratch_index, __u64 address) {
  if (!settings.locates_code) return NO_CODE;  // Older verifiers check it even if nothing calls it.
  struct scratch* scratch = scratch_at(scratch_index);
  if (!scratch) return NO_CODE;
  struct process_mappings* known = &scratch->processes[scratch->record.pid % SCRATCH_PROCESSES];
  known->count &= ~all_ones_unless_zero(known->epoch ^ scratch->record.epoch);
  known->epoch = scratch->record.epoch;
#pragma nounroll
  for (__u32 i = 0; i < PROCESS_MAPPINGS && i < FRESH(known->count); ++i) {
    if (address - known->mappings[i].start < known->mappings[i].size) {
      scratch->walk.mapping = known->mappings[i];
      return MAPPED;
    }
  }
  const enum mapping_state state = read_mapping(scratch, address, &scratch->new_mapping);
  if (state != MAPPED) return state;
  __u64 place = FRESH(known->count)++;
  OPAQUE(place);
  scratch->walk.mapping = known->mappings[place % PROCESS_MAPPINGS] = scratch->new_mapping;
  if (HAS_SCRIPTS) notice_runtime(scratch);
  return MAPPED;
}

static __always_inline bool find_mapping(struct scratch* scratch, __u64 address) {
  return address - scratch->walk.mapping.start < scratch->walk.mapping.size ||
         load_mapping(scratch->record.scratch, address) == MAPPED;
}

// Of an address in the latest mapping.
static __always_inline __u64 code_in_mapping(struct scratch* scratch, __u64 address) {
  const __u64 to_code = scratch->walk.mapping.to_code;
  scratch->record.flags |= RECORD_UNLOCATED & ~all_ones_unless_zero(to_code);
  return address + to_code;
}

static __always_inline __u64 locate(struct scratch* scratch, __u64 address) {
  if (code_is_kernel(address)) return address;
  if (find_mapping(scratch, address)) return code_in_mapping(scratch, address);
  scratch->record.flags |= RECORD_UNLOCATED;
  return address;
}
