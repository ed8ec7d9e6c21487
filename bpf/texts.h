// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The strings of a sample: str(), path(), a tracepoint's own, and the name of a waker.
#pragma once

#include "arch.h"
#include "paths.h"

enum { TEXT_BYTES = TEXT_WORDS * 8 };

static __always_inline long copy_text(struct query_frame* frame, __u32 index, __u64 source) {
  __u64* words = frame->texts[index];
  const __u8 kind = settings.texts[index].kind;
  __builtin_memset(words, 0, TEXT_BYTES);
  __u64 size = settings.texts[index].bytes;
  OPAQUE(size);
  if (size > TEXT_BYTES) return 1;
  const long read = kind != TEXT_OF_USER && is_kernel_address(source)
                        ? bpf_probe_read_kernel_str(words, size, (const void*)source)
                        : bpf_probe_read_user_str(words, size, (const void*)source);
  frame->missing |= (__u64)(read >> 63) & INPUT_BIT(INPUT_FIRST_TEXT + index);
  if (!(settings.early_inputs & INPUT_BIT(INPUT_TEXT_VERDICT))) return 0;
  __u64 hash = frame->inputs[INPUT_TEXT_HASH];
#pragma unroll
  for (int i = 0; i < TEXT_WORDS; ++i) hash = hash_add(hash, words[i]);
  frame->inputs[INPUT_TEXT_HASH] = hash;
  return 0;
}

static long read_text(__u32 index, struct scratch** call) {
  struct query_frame* frame = &(*call)->frame;
  index %= MAX_TEXTS;
  const __u64 source = frame->text_sources[index];
  return copy_text(frame, index,
                   settings.texts[index].kind == TEXT_PATH ? spell_path(frame, source) : source);
}

// Of a wait, that is the only text.
static __always_inline bool is_waker_text(void) { return settings.texts[0].kind == TEXT_WAKER; }

// Apart from the others, whose calls would be too deep for the programs of waits.
__noinline int read_waker(__u32 scratch_index) {
  struct scratch* scratch = is_waker_text() ? scratch_at(scratch_index) : NULL;
  if (!scratch) return 0;
  struct query_frame* frame = &scratch->frame;
  frame->inputs[INPUT_TEXT_HASH] = settings.seed;
  return copy_text(frame, 0, address_of(frame, frame->waker));
}

// Global, so that the verifier checks it once.
__noinline int read_texts(__u32 scratch_index) {
  // Older verifiers check it even if nothing calls it.
  if (!settings.text_count || is_waker_text()) return 0;
  struct scratch* scratch = scratch_at(scratch_index);
  if (!scratch) return 0;
  scratch->frame.inputs[INPUT_TEXT_HASH] = settings.seed;
  bpf_loop(settings.text_count, read_text, &scratch, 0);
  return 0;
}
