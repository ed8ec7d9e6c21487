#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/process_usage.h"

namespace bpfsamp::host {

// A range of a process's memory, as a perf record or /proc tells it.
struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t offset = 0;
  dev_t device = 0;
  uint64_t inode = 0;    // 0 without a file.
  uint64_t time_ns = 0;  // It existed then.
  bool executable = false;
  std::string name;  // A path, a name in brackets, or empty.
};

// Brings the kernel's ways to spell a name down to one.
[[nodiscard]] std::string plain_mapping_name(std::string_view name);

// These two wait for locks of the process, which it may hold for ever.
// Ascending. Empty if the thread is gone.
[[nodiscard]] std::vector<Mapping> read_mappings(pid_t thread);
// Where brk's heap begins, or 0.
[[nodiscard]] uint64_t heap_start_of(pid_t thread);

}  // namespace bpfsamp::host
