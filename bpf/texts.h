// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The strings of a sample: str(), path(), a tracepoint's own, and the name of a waker.
#pragma once

#include "arch.h"
#include "paths.h"

enum { TEXT_BYTES = TEXT_WORDS * 8 };

static long read_text(__u32 index, struct scratch** call) {
  struct query_frame* frame = &(*call)->frame;
  index %= MAX_TEXTS;
  __u64* words = frame->texts[index];
  const __u8 kind = settings.texts[index].kind;
  __u64 source = frame->text_sources[index];
  if (kind == TEXT_PATH) source = spell_path(frame, source);
  if (kind == TEXT_WAKER) source = address_of(frame, frame->waker);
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

// Global, so that the verifier checks it once.
__noinline int read_texts(__u32 scratch_index) {
  if (!settings.text_count) return 0;  // Older verifiers check it even if nothing calls it.
  struct scratch* scratch = scratch_at(scratch_index);
  if (!scratch) return 0;
  scratch->frame.inputs[INPUT_TEXT_HASH] = settings.seed;
  bpf_loop(settings.text_count, read_text, &scratch, 0);
  return 0;
}
