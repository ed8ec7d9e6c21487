#pragma once

#include <absl/container/flat_hash_map.h>

#include "host/host.h"
#include "kernel/rule_tables.h"

namespace bpfsamp::collect {

// Decides how much of a file's unwind rules a miss teaches the kernel. A small program gets the
// chunks that it runs in. A file that keeps missing gets ever wider stretches around them.
class RuleTeacher {
 public:
  RuleTeacher(host::Host& host, kernel::RuleTables& tables) : host_(host), tables_(tables) {}

  [[nodiscard]] Status teach(const unwind::Walk& walk);

 private:
  [[nodiscard]] Status teach(uint64_t code, kernel::RuleTables::Taught how);

  host::Host& host_;
  kernel::RuleTables& tables_;
  absl::flat_hash_map<uint32_t, uint32_t> misses_;         // By file.
  absl::flat_hash_map<uint64_t, uint32_t> costly_misses_;  // By chunk.
  uint64_t dropped_segments_ = 0;
};

}  // namespace bpfsamp::collect
