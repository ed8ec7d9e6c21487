#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>

namespace bpfsamp::host {

// A jitdump tells when code was replaced, but the kernel tells only the time of a key's first
// sample. Nor does the file grow in time to warn of a change, since runtimes buffer it. So the keys
// of a process with a jitdump are announced anew at every tick of profile::kJitTickNs.
class JitClock {
 public:
  // From now on, until the process has not been met for a while.
  void follow(pid_t pid);
  // Calls `renew_keys` for each of them, if a tick has passed since the last time.
  void tick(const std::function<void(pid_t)>& renew_keys);
  // How long the next call of tick() can wait, but no longer than `limit`.
  [[nodiscard]] int wait_milliseconds(int limit) const;

 private:
  std::map<pid_t, uint64_t> met_ns_;
  uint64_t next_tick_ns_ = 0;
};

}  // namespace bpfsamp::host
