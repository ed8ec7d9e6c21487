// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What userspace tells the programs of bpf/probes.bpf.c about the places that they are attached to.
#pragma once

#include "bpfsamp/query_frame.h"

// The bits of the cookie of a call's probe. An empty function's only instruction has the first two.
enum {
  PROBE_AT_ENTRY = 1,
  PROBE_AT_RETURN = 2,
  PROBE_NOTES_STACK = 4,  // So that the sweep can tell that the thread has left the call.
};

enum { MOST_OPEN_CALLS = 1 << 15 };

enum { NO_REGISTER = 0xff };

// It is offset + base + (index << scale), or what memory holds there.
struct probe_operand {
  __s64 offset;
  __u8 base;  // Both are indexes into user_pt_regs.
  __u8 index;
  __u8 scale;
  __u8 is_in_memory;
  __u8 size;  // 0 if it cannot be read.
  __u8 is_signed;
  __u8 first_bit;  // 8 for x86's ah, bh, ch and dh.
};

// A place of a static probe, by its cookie. Indexed like the plan's list of the event's fields.
struct probe_site {
  struct probe_operand operands[MAX_EVENT_FIELDS];
};
