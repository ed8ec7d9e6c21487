#pragma once

#include <cstdint>

#include <absl/container/flat_hash_map.h>

#include "bpfsamp/records.h"
#include "host/host.h"
#include "kernel/code_maps.h"

namespace bpfsamp::collect {

// Finds the generated code that keeps no frame pointers, and teaches the kernel its rules. Each
// chunk is looked at when it is first met, and again when a walk ends in it, since such code
// changes.
class GeneratedRules {
 public:
  GeneratedRules(host::Host& host, kernel::CodeMaps& code) : host_(host), code_(code) {}

  // For a frame of a record. Gives when its chunk was first taught, or 0 if it needs no rules.
  [[nodiscard]] uint64_t examine(const record& head, const binary::CodeFilePtr& file,
                                 uint64_t frame, bool ends_walk);

 private:
  struct Chunk {
    uint64_t taught_ns = 0;
    uint64_t next_look_ns = 0;
    uint64_t pause_ns = 0;
  };

  [[nodiscard]] bool teach(const record& head, uint64_t address, uint64_t frame, bool is_suspect);

  host::Host& host_;
  kernel::CodeMaps& code_;
  absl::flat_hash_map<uint64_t, Chunk> chunks_;  // By tag.
  uint64_t paid_until_ns_ = 0;
};

}  // namespace bpfsamp::collect
