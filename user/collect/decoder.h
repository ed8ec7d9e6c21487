#pragma once

#include <optional>
#include <span>
#include <vector>

#include "bpfsamp/records.h"
#include "profile/raw_profile.h"

namespace bpfsamp::collect {

// How a job's records are laid out.
struct RecordFormat {
  size_t key_words = 0;
  size_t key_area = 0;
  size_t max_kernel_frames = MAX_KERNEL_FRAMES;
  std::vector<bool> has_precise_leaf;  // By event.
};

// The parts of a record. It borrows the bytes, which must be aligned as in a ring.
class RecordView {
 public:
  RecordView(const RecordFormat& format, std::span<const std::byte> bytes);

  const record& head;
  const std::span<const std::byte> bytes;
  const std::span<const __u64> key;
  const std::span<const __u64> kernel_frames;
  const std::span<const __u64> known_frames;
  const std::span<const __u64> guessed_frames;
  const std::span<const __u64> script_words;
  const std::span<const std::byte> rest;  // Of an unfinished one: a walk_start, and stack bytes.
};

// What became of the samples of a record.
enum class Fate : uint8_t { kOutOfScope, kFiltered, kUnknownCgroup, kNoRoom, kCounted };

// Its addresses are code addresses, and point into their instructions.
struct Decoded {
  Fate fate = Fate::kCounted;
  std::vector<uint64_t> words;
  std::vector<uint64_t> kernel_frames;  // Both innermost first.
  std::vector<uint64_t> user_frames;
  walk_end end = WALK_COMPLETE;
  bool is_kernel_stack_cut = false;
  uint64_t precise_leaf = 0;  // Where the frames are the interrupt's and not the sample's.
  profile::DataPlace data;
  uint64_t time_ns = 0;                // Of the first of its samples.
  bool asks_again = false;             // The next sample of its key may get another answer.
  std::optional<uint64_t> hist_value;  // Set if all its samples have this one.
};

// All that the kernel has settled. Of a record with flags, the rest is for Completer.
void decode(const RecordFormat& format, const RecordView& record, Decoded& decoded);

}  // namespace bpfsamp::collect
