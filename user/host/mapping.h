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

// Whether it has no file, or only the kernel's stand-in for one.
[[nodiscard]] bool is_anonymous(const Mapping& mapping);

// These two wait for locks of the process, which it may hold for ever.
// Ascending. Empty if the thread is gone.
[[nodiscard]] std::vector<Mapping> read_mappings(pid_t thread);
// Fewer bytes where the memory or the process ends.
[[nodiscard]] std::string read_memory(pid_t thread, uint64_t address, size_t size);

}  // namespace bpfsamp::host
