// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What userspace fixes before loading, so that the verifier removes all that a query does not use.
#pragma once

#include "bpfsamp/query_frame.h"
#include "bpfsamp/vectors.h"

// Where userspace splices in a query's code: the immediate of a placeholder instruction.
enum splice {
  SPLICE_PLAIN_FILTER = 0x5b11ce00,
  SPLICE_NAME_FILTER,
  SPLICE_VECTOR_FILTER,
  SPLICE_TEXT_SOURCES,
  SPLICE_WEIGHT,
  SPLICE_KEY,
};

enum { MAX_OPERANDS = 512 };

// Where a tracepoint's context has a field. For a string, that gives its address.
struct field_place {
  __u16 offset;
  __u8 size;
  __u8 kind;
};
enum field_kind {
  FIELD_UNSIGNED,
  FIELD_SIGNED,
  FIELD_CHARACTERS,
  FIELD_DATA_LOC,  // It holds the string's offset from the context's start.
  FIELD_REL_LOC,   // Likewise, from its own end.
};

struct text_reading {
  __u16 bytes;  // With the final 0.
  __u8 kind;
};
enum text_kind {
  TEXT_OF_USER,
  TEXT_OF_ANY_MODE,  // Only for addresses that the kernel chose.
  TEXT_PATH,
  TEXT_WAKER,
};

struct settings {
  __u64 seed;
  __u64 file_seed;     // The same for all queries.
  __u64 early_inputs;  // INPUT_BITs that the filters read.
  __u64 late_inputs;   // The others, loaded only for samples that pass.
  __u64 wake_gap_ns;   // The least time between two urgent wake-ups.
  __u64 every;         // If above 1, the program runs at every hit and takes one in so many.
  __u64 scope_cgroup;  // Its ID, for programs that look at other tasks than their own.
  __u64 wait_period;   // Shorter waits are sampled by their length. With 0, each is counted.
  __u64 tick_period;   // Of the clock of `wall`. 0 for other events.
  __u64 loaded_ns;
  __u32 event;
  __u32 scratches_per_cpu;
  __u32 bucket_mask;
  __u32 page_shift;
  __u32 ring_bytes;
  __u32 pile_bytes;     // So much in a ring wakes userspace.
  __u32 pid_namespace;  // Its inode number, or 0 for the initial one.
  __u32 only_mem_op;    // PERF_MEM_OP_*: IBS samples every op, whatever was asked for.
  __u32 mem_op;         // That of all samples. Older drivers call an Atom core's stores loads.

  __u32 key_words;
  __u32 key_area;  // Words of a record that hold the key or the operands.
  // The words of query_frame that userspace needs to decide a sample by itself.
  __u32 operand_count;
  __u16 operands[MAX_OPERANDS];
  __u8 has_no_registers;  // The context has none to speak of.
  __u8 reads_arguments;
  __u8 argument_registers[MAX_ARGUMENTS];
  __u8 field_count;
  __u8 text_count;
  struct field_place fields[MAX_EVENT_FIELDS];
  struct text_reading texts[MAX_TEXTS];
  __u8 has_weight;
  __u8 weight_times_period;  // A sample stands for that many of its kind.

  // Scope, where the counters themselves cannot enforce it.
  __u8 skip_idle;
  __u8 skip_user;
  __u8 skip_kernel;
  __u8 pmu_filters;  // It keeps to those two, and leaves guests out. IBS does neither.
  __u8 check_member;
  __u8 check_cgroup;
  __u8 check_selectors;

  __u8 locates_code;
  __u8 stacks;
  __u8 knows_stacks;  // See bpf/known_stacks.h.
  __u8 script_frames;
  __u8 kernel_stacks;
  __u8 may_read_user;
  __u8 is_hardware;
  __u8 has_record_registers;  // The context's are a PEBS record's, and not the interrupt's.
  __u8 precise;               // The sampled instruction is not where the task was interrupted.
  __u8 traps_after;           // The context's ip is that of the next instruction.
  __u8 ip_from_task;          // The place of a system call is where the task made it.
  __u8 addr_may_be_zero;
  __u8 ip_from_data;      // POWER: the context's ip is the interrupt's.
  __u8 split_weight;      // PERF_SAMPLE_WEIGHT_STRUCT
  __u8 keys_per_process;  // The key holds a data address that userspace will name.
  __u8 hist;
  __u8 watch_throttling;
  __u8 announces_processes;
  __u8 probes_go;  // Its stacks move.

  struct vector_settings vectors;
};
