#pragma once

#include <sys/types.h>

#include <atomic>
#include <memory>
#include <mutex>

#include "base/mapped_memory.h"
#include "helper/channel.h"

namespace bpfsamp::helper {

// There is at most one helper of each at a time.
enum class Role : uint8_t {
  kTables,  // Sampling waits for its answers, so they must be quick.
  kNames,   // May read DWARF for a minute.
};

struct HelperProcess {
  Channel channel;
  pid_t pid = 0;
};

// A small process that forks the helpers. They cannot be forked from the sampler, whose BPF maps,
// secrets and possibly hung descriptors they would inherit. Thread-safe.
class Spawner {
 public:
  // Call it before there are any of those.
  [[nodiscard]] static Result<std::unique_ptr<Spawner>> start();
  // Ends the helpers too.
  ~Spawner();

  // It has no capabilities, and is not root.
  [[nodiscard]] Result<HelperProcess> spawn(Role role);
  // Kills the role's helper.
  void end(Role role);
  // The ID of the file that the role's helper is reading, or 0.
  [[nodiscard]] std::atomic<uint32_t>& reading(Role role) const {
    return shared_.as<std::atomic<uint32_t>>()[static_cast<int>(role)];
  }
  [[nodiscard]] pid_t pid() const { return pid_; }

 private:
  Spawner() = default;
  [[nodiscard]] pid_t replace_helper(Role role, int socket);
  [[noreturn]] void serve(const Channel& parent) const;

  MappedMemory shared_;
  std::mutex mutex_;
  Channel channel_;
  pid_t pid_ = 0;
};

}  // namespace bpfsamp::helper
