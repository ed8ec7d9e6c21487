#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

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

// /proc/PID/status at one moment. It has no lines if the process is gone.
class ProcessStatus {
 public:
  explicit ProcessStatus(pid_t pid);

  // Of the numbers on a line such as "Uid".
  [[nodiscard]] std::optional<uint64_t> first(std::string_view label) const;
  [[nodiscard]] std::optional<uint64_t> last(std::string_view label) const;
  // Whether it runs or waits for a CPU.
  [[nodiscard]] bool is_runnable() const;

 private:
  [[nodiscard]] std::vector<std::string_view> values(std::string_view label) const;

  std::string text_;
};

}  // namespace bpfsamp
