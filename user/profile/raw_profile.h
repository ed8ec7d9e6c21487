#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "binary/code_file.h"
#include "bpfsamp/unwind_rule.h"
#include "host/containers/names.h"
#include "profile/profile.h"

// Samples that are counted and have no names yet. A raw profile holds the files of its frames open
// and depends on no process, so it can be symbolized at any later time, on any thread.
namespace bpfsamp::profile {

using RawFrameId = uint32_t;  // Into RawProfile::frames, where 0 is of unknown code.

struct RawFrame {
  enum class Kind : uint8_t { kUnknown, kKernel, kNative, kGenerated };

  Kind kind = Kind::kUnknown;
  uint32_t file = 0;     // Into RawProfile::files, for native and generated code.
  uint64_t address = 0;  // An offset into that file, or a kernel address. Within its instruction.
  // Of code with a jitdump, the end of the tick in which it was sampled. Of the kernel's, when it
  // was first sampled.
  uint64_t time_ns = 0;
};

// How finely samples are matched with the times of a jitdump.
inline constexpr uint64_t kJitTickNs = 20'000'000;
[[nodiscard]] inline uint64_t end_of_jit_tick(uint64_t time_ns) {
  return ((time_ns / kJitTickNs) * kJitTickNs) + kJitTickNs - 1;
}

// What lies behind a data address.
struct DataPlace {
  std::string region;         // "[heap]", "[stack]", "[anon]", a file's path, or empty if unknown.
  binary::CodeFilePtr image;  // Set within a loaded program or library.
  uint64_t offset = 0;        // From that image's lowest load address; or a kernel address.
  bool is_kernel = false;

  bool operator==(const DataPlace&) const = default;
};

// What a row is told from the others by, in parts that belong to a RawEvent or to the caller.
struct RawKey {
  // The query's key. A code address has become a RawFrameId, and a data address an index of
  // RawProfile::places.
  std::span<const uint64_t> words;
  std::span<const RawFrameId> stack;  // Innermost first.
  RawFrameId precise_leaf = 0;        // Where the stack is the interrupt's and not the sample's.
  walk_end end = WALK_COMPLETE;
  bool is_other = false;  // Stands for many light rows. Of its words, only the bucket counts.
};

// Of the biased histogram values of a row, which all fall in one bucket.
struct HistSums {
  unsigned __int128 sum = 0;
  uint64_t min = UINT64_MAX;
  uint64_t max = 0;
};

// The rows of one event, column by column.
struct RawEvent {
  // The last two are the parts of the first two that have been given out as totals.
  enum Value { kSamples, kWeight, kTotalledSamples, kTotalledWeight, kUsualValues };
  struct Row {
    uint32_t stack_end;
    RawFrameId precise_leaf;
    uint8_t end;
    bool is_other;
  };

  size_t key_words = 0;
  std::vector<Row> rows;
  std::vector<uint64_t> words;
  std::vector<RawFrameId> stacks;
  std::vector<std::vector<uint64_t>> values =
      std::vector<std::vector<uint64_t>>(kUsualValues);  // By Value, then by row.
  std::vector<HistSums> hists;                           // Empty without a histogram.
  Accounting accounting;
  // By row; empty without a time axis. Each has some monotonic time within it for a start.
  std::vector<std::vector<Slice>> slices;

  [[nodiscard]] RawKey key(size_t index) const {
    const Row& row = rows[index];
    const size_t start = index == 0 ? 0 : rows[index - 1].stack_end;
    return {std::span(words).subspan(index * key_words, key_words),
            std::span(stacks).subspan(start, row.stack_end - start), row.precise_leaf,
            static_cast<walk_end>(row.end), row.is_other};
  }
  // 0 for a key that the kernel still holds, and that has had no sample in this slice.
  [[nodiscard]] uint64_t samples(size_t row) const { return values[kSamples][row]; }
};

// On the monotonic clock.
struct TimeSlice {
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;
};

struct RawProfile {
  TimeSlice slice;
  std::vector<RawFrame> frames{RawFrame{}};
  std::vector<binary::CodeFilePtr> files;
  std::vector<DataPlace> places;
  absl::flat_hash_map<uint64_t, containers::Names> cgroups;  // By ID.
  std::vector<RawEvent> events;
  uint64_t slice_ns = 0;   // Of the time axis, if it has one.
  size_t thread_word = 0;  // Where a key has a pid and a tid that are no columns of the result.
  bool keeps_instructions = false;  // Whether rows are told apart by the sampled one.

  // An estimate.
  [[nodiscard]] size_t bytes() const {
    constexpr size_t kBytesPerRow = 64;
    size_t sum = frames.size() * sizeof(RawFrame);
    for (const RawEvent& event : events) {
      sum += (event.rows.size() * kBytesPerRow) + std::span(event.words).size_bytes() +
             std::span(event.stacks).size_bytes();
    }
    return sum;
  }
};

}  // namespace bpfsamp::profile
