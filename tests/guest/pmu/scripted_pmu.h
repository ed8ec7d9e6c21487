// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A PMU for test guests that plays a script of precise records. It copies the habits of the Intel
// and IBS drivers that can mislead a BPF program.
#pragma once

#include <linux/perf_event.h>

#include "script.h"

enum { MAX_COUNTERS = 8 };

// What an event samples. Kept in hw_perf_event::config.
enum event_role { ROLE_ANY, ROLE_LOADS, ROLE_STORES, ROLE_AUX, ROLE_IBS };

// Kept in hw_perf_event::flags.
enum { EVENT_LARGE_PEBS = 1 << 0, EVENT_INSN_LATENCY = 1 << 1, EVENT_RETIRE_LATENCY = 1 << 2 };

// The events that are on a CPU's counters.
struct counters {
  struct perf_event* events[MAX_COUNTERS];
};
DECLARE_PER_CPU(struct counters, scripted_counters);

int delivery_init(void);
void delivery_exit(void);
// Hands a record to this CPU's running events. `interrupted` is where the task really is.
void deliver(struct script* script, const struct script_record* record,
             struct pt_regs* interrupted);

int player_init(void);
void player_exit(void);
