// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The fields that a PMU driver puts beside the registers. One whose flag is clear holds garbage,
// and newer kernels also flag their own default, which is 0.
#pragma once

#include "maps.h"

enum {
  SAMPLE_IP = 1 << 0,
  SAMPLE_ADDR = 1 << 3,
  SAMPLE_CALLCHAIN = 1 << 5,
  SAMPLE_WEIGHT = 1 << 14,
  SAMPLE_DATA_SRC = 1 << 15,
  SAMPLE_TRANSACTION = 1 << 17,
  SAMPLE_PHYS_ADDR = 1 << 19,
  SAMPLE_DATA_PAGE_SIZE = 1 << 22,
  SAMPLE_WEIGHT_STRUCT = 1 << 24,
};

#define MEM_OP_MASK 0x1fULL
#define WEIGHT_INPUTS \
  (INPUT_BIT(INPUT_LATENCY) | INPUT_BIT(INPUT_INSN_LATENCY) | INPUT_BIT(INPUT_RETIRE_LATENCY))
#define DATA_INPUTS                                                                  \
  (INPUT_BIT(INPUT_ADDR) | INPUT_BIT(INPUT_PHYS_ADDR) | INPUT_BIT(INPUT_PAGE_SIZE) | \
   WEIGHT_INPUTS | INPUT_BIT(INPUT_DATA_SRC) | INPUT_BIT(INPUT_TXN))

static __always_inline struct overflow overflow_of(void* context) {
  struct overflow overflow;
  bpf_probe_read_kernel(&overflow, sizeof(overflow), context);
  return overflow;
}

static __always_inline void set_unless_zero(struct query_frame* frame, enum input input,
                                            __u64 value) {
  frame->inputs[input] = value;
  frame->missing |= ~all_ones_unless_zero(value) & INPUT_BIT(input);
}

static __always_inline void load_sample_data(void* context, struct query_frame* frame,
                                             __u64 wanted) {
  const struct perf_sample_data* data = overflow_of(context).data;
  const __u64 flags = BPF_CORE_READ(data, sample_flags);
#define FIELD(flag, member) (BPF_CORE_READ(data, member) & all_ones_unless_zero(flags & (flag)))
  if (wanted & INPUT_BIT(INPUT_ADDR)) {
    const __u64 address = FIELD(SAMPLE_ADDR, addr);
    set_unless_zero(frame, INPUT_ADDR, address == ~0ULL ? 0 : address);  // POWER's "none".
    if (settings.addr_may_be_zero) frame->missing &= ~INPUT_BIT(INPUT_ADDR);
  }
  if (wanted & INPUT_BIT(INPUT_PHYS_ADDR)) {
    set_unless_zero(frame, INPUT_PHYS_ADDR, FIELD(SAMPLE_PHYS_ADDR, phys_addr));
  }
  if (wanted & INPUT_BIT(INPUT_PAGE_SIZE)) {
    set_unless_zero(frame, INPUT_PAGE_SIZE, FIELD(SAMPLE_DATA_PAGE_SIZE, data_page_size));
  }
  if (wanted & INPUT_BIT(INPUT_DATA_SRC)) {
    __u64 source = FIELD(SAMPLE_DATA_SRC, data_src.val);
    if (settings.mem_op)
      source = (source & ~MEM_OP_MASK) | (settings.mem_op & all_ones_unless_zero(source));
    set_unless_zero(frame, INPUT_DATA_SRC, source);
  }
  if (wanted & INPUT_BIT(INPUT_TXN)) {
    set_unless_zero(frame, INPUT_TXN, FIELD(SAMPLE_TRANSACTION, txn));
  }
  if (wanted & WEIGHT_INPUTS) {
    const __u64 weight = FIELD(SAMPLE_WEIGHT | SAMPLE_WEIGHT_STRUCT, weight.full);
    set_unless_zero(frame, INPUT_LATENCY, settings.split_weight ? (__u32)weight : weight);
    if (settings.split_weight) {
      set_unless_zero(frame, INPUT_INSN_LATENCY, (__u16)(weight >> 32));
      set_unless_zero(frame, INPUT_RETIRE_LATENCY, weight >> 48);
    }
  }
#undef FIELD
}

// The sampled instruction, where the registers name the interrupted one.
static __always_inline __u64 ip_from_sample_data(void* context, __u64 otherwise) {
  const struct perf_sample_data* data = overflow_of(context).data;
  const __u64 flags = BPF_CORE_READ(data, sample_flags);
  if (flags & SAMPLE_IP) return BPF_CORE_READ(data, ip);
  if (!(flags & SAMPLE_CALLCHAIN)) return otherwise;
  struct perf_callchain_entry chain;
  bpf_probe_read_kernel(&chain, sizeof(chain), BPF_CORE_READ(data, callchain));
  return chain.nr >= 2 ? chain.ip[1] : otherwise;  // ip[0] marks the context.
}

// The sample that trips the throttle still reaches the program.
static __always_inline bool is_throttled(void* context) {
  const struct perf_event* event = overflow_of(context).event;
  return BPF_CORE_READ(event, hw.interrupts) == ~0ULL;
}
