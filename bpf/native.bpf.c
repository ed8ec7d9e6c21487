// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The sampler without the frames of scripts, which are a third of the verifier's work. It passes
// its samples to the whole one, once userspace has met a runtime and loaded that.
#define ONLY_NATIVE
#include "hooks.h"
#include "overflows.h"

struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
} with_scripts SEC(".maps");

SEC("perf_event")
int on_overflow(struct overflow_context* context) {
  bpf_tail_call(context, &with_scripts, 0);
  return handle_overflow(context, HOOK_OVERFLOW);
}

SEC("perf_event")
int on_plain_overflow(struct overflow_context* context) {
  bpf_tail_call(context, &with_scripts, 0);
  return handle_overflow(context, HOOK_PLAIN_OVERFLOW);
}
