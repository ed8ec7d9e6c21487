#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "bpfsamp/unwind_rule.h"
#include "host/containers/directory.h"
#include "host/tracker.h"
#include "profile/profile.h"

namespace bpfsamp::collect {

// What a sample is counted under, before it has names. It no longer depends on any process.
struct Key {
  std::vector<uint64_t> words;  // The query's key, then the frames, innermost first.
  walk_end end = WALK_COMPLETE;
  uint64_t precise_leaf = 0;  // Where the frames are the interrupt's and not the sample's.
  std::shared_ptr<const host::DataPlace> data;
};

struct Counts {
  uint64_t samples = 0;
  uint64_t total = 0;
  // Of the biased histogram values, which all fall in one bucket.
  unsigned __int128 hist_sum = 0;
  uint64_t hist_min = UINT64_MAX;
  uint64_t hist_max = 0;
};

struct CountedKey {
  std::shared_ptr<const Key> key;
  Counts counts;
};

struct EventBatch {
  std::vector<CountedKey> rows;
  profile::Accounting accounting;
};

// One window's samples, with all that it takes to name them while sampling goes on.
struct Batch {
  std::vector<EventBatch> events;
  absl::flat_hash_map<uint32_t, std::shared_ptr<const binary::CodeFile>> files;
  absl::flat_hash_map<uint64_t, containers::Names> cgroups;
};

inline std::span<const __u64> query_key(const Key& key, size_t key_words) {
  return {reinterpret_cast<const __u64*>(key.words.data()), key_words};
}

}  // namespace bpfsamp::collect
