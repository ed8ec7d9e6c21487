#include "sampler/windows.h"

#include <sys/eventfd.h>

#include "base/threads.h"
#include "base/time.h"

namespace bpfsamp::sampler {

// Without the eventfd, its users deliver at their next look.
Windows::Windows(Recorder& recorder, std::chrono::nanoseconds length, Sink sink,
                 uint64_t first_number)
    : recorder_(recorder),
      length_(length),
      sink_(std::move(sink)),
      finished_signal_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      open_number_(first_number),
      thread_(&Windows::run, this) {
  recorder_.on_pile([this] { end_window(); });
}

Windows::~Windows() { join(); }

void Windows::join() {
  if (!thread_.joinable()) return;
  recorder_.on_pile(nullptr);
  {
    const std::lock_guard lock(mutex_);
    is_finishing_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

uint64_t Windows::end_window() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(should_end_, true)) changed_.notify_one();
  return open_number_;
}

void Windows::run() try {
  become_background_thread("bpfsamp-windows");
  std::unique_lock lock(mutex_);
  for (auto end = std::chrono::steady_clock::now() + length_;;) {
    changed_.wait_until(lock, end, [this] { return should_end_ || is_finishing_; });
    changed_.wait(lock, [this] { return !finished_ || is_finishing_; });
    if (is_finishing_) return;
    end = std::chrono::steady_clock::now() + length_;
    should_end_ = false;
    Window window{.number = open_number_++, .end_ns = monotonic_ns()};
    lock.unlock();
    window.profile = recorder_.take();
    lock.lock();
    finished_ = std::move(window);
    eventfd_write(poll_fd(), 1);
  }
} catch (...) {
  const std::lock_guard lock(mutex_);
  failure_ = std::current_exception();
  eventfd_write(poll_fd(), 1);
}

void Windows::deliver() {
  std::unique_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  if (!finished_) return;
  Window window = *std::exchange(finished_, std::nullopt);
  eventfd_t ignored = 0;
  eventfd_read(poll_fd(), &ignored);
  changed_.notify_one();
  lock.unlock();
  sink_(std::move(window));
}

void Windows::finish() {
  recorder_.stop();
  join();
  deliver();
  sink_({recorder_.take(), open_number_++, monotonic_ns()});
}

}  // namespace bpfsamp::sampler
