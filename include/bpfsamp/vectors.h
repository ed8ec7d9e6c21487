// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Where x86 keeps the registers that are not in pt_regs.
#pragma once

#include "bpfsamp/query_frame.h"

enum vector_source { VECTORS_NONE, VECTORS_PEBS, VECTORS_SIMD, VECTORS_SWITCH };

// Each is one run of bytes, in an XSAVE area and in a kernel's sample alike.
enum bank {
  BANK_XMM,       // Bits 0 to 127 of registers 0 to 15.
  BANK_YMM_HIGH,  // Bits 128 to 255.
  BANK_ZMM_HIGH,  // Bits 256 to 511.
  BANK_ZMM16,     // All of registers 16 to 31.
  BANK_MASK,
  BANK_EXTENDED,
  BANK_SSP,
  BANK_COUNT,
};

struct vector_place {
  __u8 bank;
  __u8 word;
};

enum {
  XSAVE_SSE = 1,
  XSAVE_AVX = 2,
  XSAVE_OPMASK = 5,
  XSAVE_ZMM_HIGH = 6,
  XSAVE_ZMM16 = 7,
  XSAVE_CET_USER = 11,
  XSAVE_APX = 19,
  XSAVE_COMPONENTS,
  XSAVE_XMM_OFFSET = 160,
  XSAVE_HEADER_OFFSET = 512,
  XSAVE_FIRST_OFFSET = 576,
};

// From CPUID leaf 0xd.
struct xsave_component {
  __u16 size;
  __u16 standard_offset;
  __u16 alignment;  // In the compacted form.
};

struct xsave_header {
  __u64 in_use;     // A component whose bit is clear is all zeros, and its bytes here are stale.
  __u64 compacted;  // With bit 63, only these components have room. That differs between tasks.
};

// The address of each bank in an XSAVE area, or 0 if it is all zeros. Without branches, the
// verifier has one path to follow.
static inline __attribute__((always_inline)) void find_banks(
    __u64 area, struct xsave_header header, const volatile struct xsave_component* components,
    __u64* banks) {
  const __u64 is_compacted = header.compacted >> 63;
  __u64 next = XSAVE_FIRST_OFFSET;
  banks[BANK_XMM] = (area + XSAVE_XMM_OFFSET) * (header.in_use >> XSAVE_SSE & 1);
#ifdef __bpf__
#pragma unroll
#endif
  for (int i = XSAVE_AVX; i < XSAVE_COMPONENTS; ++i) {
    const __u64 has_room = header.compacted >> i & 1;
    next += (-next & (components[i].alignment - 1)) * has_room;
    const __u64 standard = components[i].standard_offset;
    const __u64 start = area + standard + (next - standard) * is_compacted;
    const __u64 in_use = header.in_use >> i & 1;
    if (i == XSAVE_AVX) banks[BANK_YMM_HIGH] = start * in_use;
    if (i == XSAVE_OPMASK) banks[BANK_MASK] = start * in_use;
    if (i == XSAVE_ZMM_HIGH) banks[BANK_ZMM_HIGH] = start * in_use;
    if (i == XSAVE_ZMM16) banks[BANK_ZMM16] = start * in_use;
    if (i == XSAVE_CET_USER) banks[BANK_SSP] = (start + 8) * in_use;  // After the control word.
    if (i == XSAVE_APX) banks[BANK_EXTENDED] = start * in_use;
    next += components[i].size * has_room;
  }
}

struct vector_settings {
  __u32 source;
  __u32 word_count;
  __u32 first_preemptor;  // The index among the rings of CPU 0's preemptor.
  __u32 own_pid;
  __u32 has_xsave;  // Without it, the area ends before the header.
  __u32 after_uprobe;
  struct xsave_component components[XSAVE_COMPONENTS];
  struct vector_place places[MAX_VECTOR_WORDS];
};

enum hold { HOLD_NONE, HOLD_WAITING, HOLD_READING };

// A scratch's work on vector registers.
struct capture {
  __u32 hold;              // Whether the scratch's sample waits for its task to be switched out.
  __u32 switch_is_prompt;  // This CPU's preemptor wakes a real-time thread. Set by userspace.
  __u64 task;
  __u64 time;
  __u64 registers[MAX_REGISTERS];  // The task's pt_regs at the sample.
  __u64 banks[BANK_COUNT];
};
