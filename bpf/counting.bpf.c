// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Counting without sampling. Each CPU has one set of counters, which run all the time. Whenever the
// CPU passes to another owner, they are read, and the owner before gets the difference.
#include "bpfsamp/counts.h"
#include "bpfsamp/hash.h"

const volatile struct count_settings settings;

#include "tasks.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

ARRAY_OF_MAPS(cpus);

// By CPU and counter.
struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
} counters SEC(".maps");

// A record here asks userspace to flush all CPUs.
struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 65536);
} wakes SEC(".maps");

enum { TIME_SLACK_NS = 1000000 };

__u32 held_command;  // It becomes a member at its exec.

static __always_inline void wake_userspace(void) {
  __u64 nothing = 0;
  bpf_ringbuf_output(&wakes, &nothing, sizeof(nothing), 0);
}

// `new_name` is null unless the task is about to get it.
static __always_inline void find_owner(struct task_struct* task, const char* new_name,
                                       struct count_owner* owner) {
  *owner = (struct count_owner){.kind = OWNER_OUT_OF_SCOPE};
  const __u32 pid = settings.check_member || settings.by_pid ? process_id(task) : 0;
  if (settings.check_member && !is_member(pid)) return;
  if (settings.scope_cgroup || settings.by_cgroup) {
    const struct cgroup* cgroup = task->cgroups->dfl_cgrp;
    if (settings.scope_cgroup && !is_in_scope(cgroup)) return;
    if (settings.by_cgroup) owner->cgroup = cgroup->kn->id;
  }
  owner->kind = settings.by_idle && task->pid == 0 ? OWNER_IDLE : OWNER_TASK;
  if (settings.by_pid) owner->pid = pid;
  if (settings.by_tid) owner->tid = thread_id(task);
  if (!settings.by_comm && !settings.by_process_name) return;
  const struct task_struct* named = settings.by_comm ? task : task->group_leader;
  bpf_probe_read_kernel_str(owner->name, sizeof(owner->name),
                            new_name && named->pid == task->pid ? new_name : named->comm);
}

static __always_inline bool is_same(const struct count_owner* one,
                                    const struct count_owner* other) {
  __u64 difference = 0;
#pragma unroll
  for (__u32 i = 0; i < sizeof(*one) / 8; ++i)
    difference |= ((const __u64*)one)[i] ^ ((const __u64*)other)[i];
  return difference == 0;
}

static __always_inline struct count_owner* slot_at(char* table, __u64 slot) {
  OPAQUE(slot);
  slot &= settings.slots - 1;
  // Older verifiers follow a product only if its second factor is the constant.
  asm("%0 *= %1" : "+r"(slot) : "r"(count_slot_bytes(settings.counters)));
  return (void*)(table + count_index_bytes(settings.slots) + slot);
}

// One that is not found is added again: userspace adds up equal owners.
static __always_inline __u64 find_slot(struct cpu_counts* cpu, char* table, __u32 table_number) {
  enum { PROBES = 4 };
  const struct count_owner* owner = &cpu->owner;
  if (owner->kind == OWNER_UNKNOWN) return 0;
  __u64 hash = 0;
#pragma unroll
  for (__u32 i = 0; i < sizeof(*owner) / 8; ++i) hash = hash_add(hash, ((const __u64*)owner)[i]);
  __u16* word = NULL;
#pragma unroll
  for (__u32 probe = 0; probe < PROBES; ++probe) {
    word = (__u16*)table + (((hash >> 32) + probe) & (settings.slots * INDEX_WORDS_PER_SLOT - 1));
    if (*word == 0) break;
    if (is_same(slot_at(table, *word), owner)) return *word;
  }
  const __u32 slot = cpu->used_slots[table_number] + 1;
  if (slot >= settings.slots) return 0;
  if (slot == settings.slots / 2) wake_userspace();
  *slot_at(table, slot) = *owner;
  return *word = cpu->used_slots[table_number] = slot;
}

// It fails on the other kind of core of a hybrid machine.
static __always_inline bool read_counter(__u32 cpu_number, __u32 counter,
                                         struct count_value* value) {
  const __u32 index = (cpu_number * settings.counters) + counter;
  if (!settings.first_clock)
    return bpf_perf_event_read_value(&counters, index, (void*)value, sizeof(*value)) == 0;
  value->count = bpf_perf_event_read(&counters, index);
  value->running_ns = bpf_perf_event_read(&counters, settings.first_clock + index);
  value->enabled_ns = bpf_perf_event_read(&counters, (2 * settings.first_clock) + cpu_number);
  return (__s64)(value->count | value->running_ns | value->enabled_ns) >= 0;
}

// Two clocks never agree exactly, and a turn on the PMU is much longer than their difference.
static __always_inline __u64 all_or_part(__u64 running_ns, __u64 enabled_ns) {
  enum { JITTER_NS = 20000, DRIFT_SHIFT = 8 };
  __s64 is_all = enabled_ns - running_ns - JITTER_NS - (enabled_ns >> DRIFT_SHIFT);
  OPAQUE(is_all);
  return running_ns +
         ((enabled_ns - running_ns) & (is_all >> 63) & all_ones_unless_zero(running_ns));
}

// Gives the owner what has been counted since the last reading.
__noinline int credit_owner(__u32 cpu_number) {
  struct cpu_counts* cpu = inner_element(&cpus, cpu_number, 0);
  if (!cpu) return 0;
  const __u32 table_number = cpu->filled_table & 1;
  char* table = (char*)(cpu + 1) + (count_table_bytes(settings.slots, settings.counters) &
                                    all_ones_unless_zero(table_number));
  const bool is_wanted = cpu->owner.kind != OWNER_OUT_OF_SCOPE;
  __u64 slot = is_wanted ? find_slot(cpu, table, table_number) : 0;
  struct count_value* sums = (void*)(slot_at(table, slot) + 1);
  const __u64 wanted = all_ones_unless_zero(is_wanted);
#pragma nounroll
  for (__u32 i = 0; i < settings.counters && i < MAX_COUNTERS; ++i) {
    struct count_value now;
    if (!read_counter(cpu_number, i, &now)) continue;
    struct count_value* last = &cpu->last[i];
    // A CPU that has been offline has new counters. The kernel's times can step back by a little.
    const __s64 progress =
        (now.count - last->count) | (now.running_ns - last->running_ns + TIME_SLACK_NS);
    const __u64 goes_on = ~(progress >> 63);
    const __u64 running_ns = now.running_ns - (last->running_ns & goes_on);
    const __s64 elapsed = now.enabled_ns - last->enabled_ns;
    const __u64 is_timed = goes_on & ~((elapsed + TIME_SLACK_NS) >> 63);
    const __u64 enabled_ns = (elapsed & is_timed) | (running_ns & ~is_timed);
    sums[i].count += (now.count - (last->count & goes_on)) & wanted;
    sums[i].enabled_ns += enabled_ns & wanted;
    sums[i].running_ns +=
        (settings.first_clock ? all_or_part(running_ns, enabled_ns) : running_ns) & wanted;
    *last = now;
  }
  return 0;
}

// Some kernels now and then skip the program at a switch. Nothing then tells who had the CPU when.
static __always_inline void notice_unseen_switch(struct cpu_counts* cpu, struct task_struct* task,
                                                 struct count_owner* spare) {
  if (cpu->thread == (__u32)task->pid) return;
  cpu->thread = task->pid;
  find_owner(task, NULL, spare);
  if (!is_same(&cpu->owner, spare)) cpu->owner.kind = OWNER_UNKNOWN;
}

// For the programs that do not run at a switch. Some can be interrupted, by one that does too.
static __always_inline enum flush_result settle(const char* new_name, bool turns_tables) {
  const __u32 cpu_number = bpf_get_smp_processor_id();
  struct cpu_counts* cpu = inner_element(&cpus, cpu_number, 0);
  if (!cpu || __sync_val_compare_and_swap(&cpu->busy, 0, 1) != 0) return FLUSH_BUSY;
  struct count_owner owner;
  notice_unseen_switch(cpu, bpf_get_current_task_btf(), &owner);
  credit_owner(cpu_number);
  if (FRESH(cpu->missed_switch)) {
    cpu->missed_switch = 0;
    cpu->owner.kind = OWNER_UNKNOWN;
    credit_owner(cpu_number);
  }
  find_owner(bpf_get_current_task_btf(), new_name, &owner);
  cpu->owner = owner;
  cpu->filled_table ^= turns_tables;
  barrier();
  FRESH(cpu->busy) = 0;
  return FLUSH_DONE;
}

// With types, so that it can load the next task's fields without a helper.
SEC("tp_btf/sched_switch")
int on_switch(__u64* arguments) {
  const __u32 cpu_number = bpf_get_smp_processor_id();
  struct cpu_counts* cpu = inner_element(&cpus, cpu_number, 0);
  if (!cpu) return 0;
  struct count_owner next;
  if (!cpu->busy) notice_unseen_switch(cpu, (struct task_struct*)arguments[1], &next);
  cpu->thread = ((struct task_struct*)arguments[2])->pid;
  find_owner((struct task_struct*)arguments[2], NULL, &next);
  if (cpu->busy) {
    cpu->missed_switch = 1;
  } else if (!is_same(&cpu->owner, &next)) {
    credit_owner(cpu_number);
    cpu->owner = next;
  }
  return 0;
}

// Userspace runs this one, on each CPU in turn.
SEC("raw_tp")
int flush(void* context) { return settle(NULL, true); }

// An exec renames the task, just after the point at which perf starts to count a command.
SEC("raw_tp/task_rename")
int on_rename(struct bpf_raw_tracepoint_args* context) {
  if (context->args[0] != bpf_get_current_task()) return 0;
  if (held_command && process_id(bpf_get_current_task_btf()) == held_command) {
    set_member(held_command, true);
    held_command = 0;
  }
  settle((const char*)context->args[1], false);
  return 0;
}

// The task or its threads may be running on other CPUs.
SEC("raw_tp/cgroup_attach_task")
int on_move(void* context) {
  settle(NULL, false);
  wake_userspace();
  return 0;
}

// A CPU's counters end when it goes offline.
SEC("raw_tp/cpuhp_enter")
int on_hotplug(void* context) {
  settle(NULL, false);
  return 0;
}
