#include "collect/paced_task.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "base/threads.h"

namespace bpfsamp::collect {

std::jthread start_paced_task(const char* thread_name, std::function<void()> task) {
  using Clock = std::chrono::steady_clock;
  return std::jthread([thread_name, task = std::move(task)](const std::stop_token& stop) {
    constexpr Clock::duration kShortestPause = std::chrono::milliseconds(50);
    become_background_thread(thread_name);
    const Clock::time_point born = Clock::now();
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any stopped;
    Clock::duration last_took{};
    for (Clock::duration pause = kShortestPause;
         !stopped.wait_for(lock, stop, pause, [&stop] { return stop.stop_requested(); });) {
      const Clock::time_point start = Clock::now();
      task();
      const Clock::duration took = Clock::now() - start;
      // One slow round may only have been the first to need some file.
      const Clock::duration cost = std::min(took, std::exchange(last_took, took));
      pause = std::max({kShortestPause, (start - born) / 100, cost * 50});
    }
  });
}

}  // namespace bpfsamp::collect
