#pragma once

#include <sys/types.h>

#include <cstdint>

namespace bpfsamp {

// Both are 0 for a process that is gone.
[[nodiscard]] uint64_t cpu_time_ns(pid_t pid);
struct ResidentMemory {
  uint64_t bytes = 0;
  uint64_t shared_bytes = 0;  // The part that is mapped from files.
};
[[nodiscard]] ResidentMemory resident_memory(pid_t pid);

// False once it has ended, even if its process goes on.
[[nodiscard]] inline bool has_memory(pid_t thread) { return resident_memory(thread).bytes != 0; }
// A thread that has the process's memory: the main one may be gone. 0 if none.
[[nodiscard]] pid_t live_thread(pid_t pid);

// Whether it runs or waits for a CPU.
[[nodiscard]] bool is_runnable(pid_t pid);

}  // namespace bpfsamp
