#include "base/timed_calls.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <set>
#include <thread>

#include "base/threads.h"

namespace bpfsamp {
namespace {

constexpr size_t kMaxCallThreads = 64;
constexpr ptrdiff_t kMaxHungOnDevice = 8;

}  // namespace

struct TimedCalls::State {
  const std::chrono::milliseconds patience;
  std::mutex mutex;
  std::condition_variable work_arrived;
  std::condition_variable work_done;
  std::deque<std::function<void()>> queue;
  std::set<Subject> hung;
  size_t threads = 0;
  size_t idle = 0;
  bool ended = false;

  void work() {
    become_background_thread("bpfsamp-files");
    std::unique_lock lock(mutex);
    while (!queue.empty() || (!ended && idle <= 2)) {
      if (queue.empty()) {
        work_arrived.wait(lock);
        continue;
      }
      std::function<void()> call = std::move(queue.front());
      queue.pop_front();
      --idle;
      lock.unlock();
      std::exchange(call, nullptr)();
      lock.lock();
      ++idle;
    }
    --idle;
    --threads;
    work_done.notify_all();
  }
};

TimedCalls::TimedCalls(std::chrono::milliseconds patience) : state_(new State{patience}) {}

TimedCalls::~TimedCalls() {
  std::unique_lock lock(state_->mutex);
  state_->ended = true;
  state_->work_arrived.notify_all();
  state_->work_done.wait_for(lock, kShortFilePatience, [this] { return state_->threads == 0; });
}

void TimedCalls::post(std::function<void()> call) {
  {
    const std::lock_guard lock(state_->mutex);
    state_->queue.push_back(std::move(call));
    if (state_->queue.size() > state_->idle && state_->threads < kMaxCallThreads) {
      std::thread([state = state_] { state->work(); }).detach();
      ++state_->threads;
      ++state_->idle;
    }
  }
  state_->work_arrived.notify_one();
}

bool TimedCalls::wait_for(Subject subject, std::function<void()> call) {
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  const auto hung_there = std::ranges::count(state.hung, subject.first, &Subject::first);
  if (state.hung.contains(subject) || hung_there >= kMaxHungOnDevice) return false;
  const bool is_wary = hung_there > 0 || std::ssize(state.hung) >= kMaxHungOnDevice;
  lock.unlock();

  const auto done = std::make_shared<bool>();
  post([&state, subject, done, call = std::move(call)] {
    call();
    const std::lock_guard finishing(state.mutex);
    *done = true;
    state.hung.erase(subject);
    state.work_done.notify_all();
  });

  // In steps, so that time in which this whole process was stopped does not count.
  const auto patience = is_wary ? std::min(state.patience, kShortFilePatience) : state.patience;
  constexpr int kSteps = 4;
  lock.lock();
  for (int step = 0; step < kSteps; ++step) {
    if (state.work_done.wait_for(lock, patience / kSteps, [&] { return *done; })) return true;
  }
  state.hung.insert(subject);
  return false;
}

}  // namespace bpfsamp
