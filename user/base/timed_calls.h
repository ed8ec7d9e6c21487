#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <system_error>
#include <utility>

namespace bpfsamp {

// How long to wait for a file before it counts as hung, and how long if its device has hung before.
inline constexpr std::chrono::milliseconds kFilePatience{3000};
inline constexpr std::chrono::milliseconds kShortFilePatience{100};

// Makes system calls that may never return, as on a hung NFS or FUSE mount, on other threads.
// A call that takes too long is left to itself. Thread-safe.
class TimedCalls {
 public:
  // What a call may hang on: a device and an inode.
  using Subject = std::pair<uint64_t, uint64_t>;
  // For something that says nothing about any device, such as a process.
  [[nodiscard]] static Subject alone(uint64_t id) { return {id | uint64_t{1} << 63, 0}; }

  explicit TimedCalls(std::chrono::milliseconds patience = kFilePatience);
  ~TimedCalls();

  // Empty if it took too long, or an earlier call on the subject still does. So `call` must own all
  // that it uses.
  template <typename Call>
  [[nodiscard]] std::optional<std::invoke_result_t<Call>> run(Subject subject, Call call) {
    auto result = std::make_shared<std::optional<std::invoke_result_t<Call>>>();
    if (!wait_for(subject, [result, call = std::move(call)] { *result = call(); }))
      return std::nullopt;
    return std::move(*result);
  }

  // Even closing a file can hang. Destructors call this, so it must not fail for want of a thread.
  template <typename T>
  void destroy(T owner) try {
    post([held = std::make_shared<T>(std::move(owner))] {});
  } catch (const std::system_error&) {
    return;  // It stays in the queue, for a later thread.
  }

 private:
  struct State;
  [[nodiscard]] bool wait_for(Subject subject, std::function<void()> call);
  void post(std::function<void()> call);

  std::shared_ptr<State> state_;  // Shared with the threads.
};

}  // namespace bpfsamp
