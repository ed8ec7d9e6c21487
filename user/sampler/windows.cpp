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

Windows::Window Windows::take(uint64_t number, bool with_whole) {
  const uint64_t end_ns = monotonic_ns();
  auto [whole, totals] = recorder_.take_parts(with_whole);
  const bool is_whole = whole.has_value();
  return {std::move(whole).value_or(profile::Profile{}), number, end_ns, std::move(totals),
          is_whole};
}

uint64_t Windows::end(bool with_whole) {
  const std::lock_guard lock(mutex_);
  wants_whole_ |= with_whole;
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
    const auto now = std::chrono::steady_clock::now();
    const bool with_whole = std::exchange(wants_whole_, false) || now >= end;
    should_end_ = false;
    const uint64_t number = open_number_++;
    lock.unlock();
    Window window = take(number, with_whole);
    if (window.is_whole) end = now + length_;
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
  sink_(take(open_number_++, true));
}

}  // namespace bpfsamp::sampler
