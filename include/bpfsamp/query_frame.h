// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What a compiled query reads and writes, in the kernel and in userspace.
#pragma once

#include <linux/types.h>

enum {
  MAX_REGISTERS = 39,  // Words of the architecture's user_pt_regs that a query can name.
  MAX_ARGUMENTS = 6,
  MAX_VECTOR_WORDS = 128,  // Distinct 64-bit words of vector and extended registers per query.
  MAX_EVENT_FIELDS = 16,   // Of a tracepoint or a static probe, per query.
  MAX_TEXTS = 4,
  TEXT_WORDS = 32,
  MAX_KEY_WORDS = 40,  // Where a text counts as one.
  MAX_TEMPORARIES = 96,
  MAX_NAME_TESTS = 31,  // Per verdict input. The top bit says whether a cgroup is in scope.
};

enum input {
  INPUT_PID,
  INPUT_TID,
  INPUT_UID,
  INPUT_CPU,
  INPUT_COMM_LOW,  // Zero-padded; always loaded together with INPUT_COMM_HIGH.
  INPUT_COMM_HIGH,
  INPUT_CGROUP,  // ID in the v2 hierarchy.
  INPUT_IP,
  INPUT_CODE,    // INPUT_IP as a code address (code_address.h).
  INPUT_KERNEL,  // 1 in kernel mode, else 0.
  INPUT_PERIOD,
  INPUT_ADDR,
  INPUT_PHYS_ADDR,
  INPUT_PAGE_SIZE,
  INPUT_LATENCY,         // weight.var1_dw
  INPUT_INSN_LATENCY,    // weight.var2_w
  INPUT_RETIRE_LATENCY,  // weight.var3_w
  INPUT_DATA_SRC,        // perf_mem_data_src, undecoded.
  INPUT_TXN,
  INPUT_EXACT,
  INPUT_STATE,  // A thread_state.
  INPUT_DURATION,
  INPUT_OPEN_WAIT,  // Has no value. Present if the wait goes on, so that its duration will grow.
  INPUT_WAKER_TID,
  INPUT_SYSCALL,  // See SYSCALL_NUMBERS.
  INPUT_RETVAL,
  INPUT_FIRST_FIELD,  // Indexed like the plan's list of the event's own fields.
  INPUT_TEXT_HASH = INPUT_FIRST_FIELD + MAX_EVENT_FIELDS,  // Of all texts.
  // Names exist only in userspace, which caches its answers in the kernel: bit N of a verdict is
  // the outcome of the query's Nth name test on that subject.
  INPUT_COMM_VERDICT,
  INPUT_CGROUP_VERDICT,
  INPUT_CODE_VERDICT,
  INPUT_TEXT_VERDICT,
  // Each of these groups is present or missing as a whole.
  INPUT_REGISTERS,
  INPUT_VECTORS,
  INPUT_FIRST_TEXT,
  INPUT_COUNT = INPUT_FIRST_TEXT + MAX_TEXTS,
};

enum thread_state { THREAD_RUNNING, THREAD_RUNNABLE, THREAD_ASLEEP, THREAD_IN_IO };

// The calls of 32-bit programs follow those of 64-bit ones. The last of each stands for all beyond.
enum { SYSCALL_NUMBERS = 1024 };

#define INPUT_BIT(input) (1ULL << (input))

struct query_frame {
  __u64 missing;  // INPUT_BIT of each input that this sample lacks. Their values are stale.
  __u64 inputs[INPUT_REGISTERS];
  __u64 registers[MAX_REGISTERS + MAX_ARGUMENTS];  // Indexed like user_pt_regs; then the arguments.
  __u64 vectors[MAX_VECTOR_WORDS];                 // Indexed like the plan's list of vector words.
  __u64 texts[MAX_TEXTS][TEXT_WORDS];  // Zero-padded. Indexed like the plan's list of texts.
  __u64 text_sources[MAX_TEXTS];       // The address or descriptor of each; all ones for none.
  __u64 waker[2];                      // Its name, from which a text is read.
  __u64 weight;
  __u64 spare;
  __u64 temporaries[MAX_TEMPORARIES];
  __u64 hist_value;  // Biased so that unsigned order is the value's order.
  // Word 0 has bit N set if column N is missing; a missing column's words are 0. With a histogram
  // the last word is its bucket, so that the kernel needs no more than counting.
  __u64 key[MAX_KEY_WORDS + (MAX_TEXTS * TEXT_WORDS)];
};
