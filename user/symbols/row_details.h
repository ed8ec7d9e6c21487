#pragma once

#include "profile/builder.h"
#include "profile/raw_profile.h"

namespace bpfsamp::symbols {

// Gives a named row what is kept of it for later questions: time, thread and instruction.
inline void add_details(profile::Row& named, const profile::RawProfile& raw,
                        const profile::RawEvent& event, size_t row, profile::Builder& builder) {
  if (!event.slices.empty()) named.slices = event.slices[row];
  if (!named.hist.buckets.empty()) {
    for (profile::Slice& slice : named.slices) slice.bucket = named.hist.buckets.front().id;
  }
  const profile::RawKey key = event.key(row);
  if (raw.thread_word != 0) {
    named.pid = key.words[raw.thread_word];
    named.tid = key.words[raw.thread_word + 1];
  }
  if (!raw.keeps_instructions || key.stack.empty() || named.stack.empty()) return;
  const profile::RawFrame& leaf =
      raw.frames[key.precise_leaf != 0 ? key.precise_leaf : key.stack[0]];
  // A script's frame may stand in the place of its interpreter's.
  if (leaf.kind == profile::RawFrame::Kind::kNative &&
      builder.frame(named.stack.back()).runtime == 0)
    named.stack.back() = builder.sampled_at(named.stack.back(), leaf.address);
}

}  // namespace bpfsamp::symbols
