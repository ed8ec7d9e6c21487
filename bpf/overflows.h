// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A sample of a counter that has overflowed.
#pragma once

#include "pipeline.h"

// The kernel never nests perf_event and tracepoint programs, so their scratch needs no lock.
static __always_inline int handle_overflow(struct overflow_context* context, enum hook hook) {
  const __u32 index = first_scratch();
  struct scratch* scratch = scratch_at(index);
  if (!scratch) return 0;
  scratch->counts.periods += context->sample_period;
  if (settings.watch_throttling && is_throttled(context)) ++scratch->counts.throttled;
  __u64 ip = context->regs.words[REG_IP];
  if (settings.ip_from_data) ip = ip_from_sample_data(context, ip);
  close_sample(context, hook, scratch, index,
               open_sample(context, hook, scratch, ip, settings.every ?: context->sample_period));
  return 0;
}
