#include "collect/slice_sweeper.h"

#include <algorithm>
#include <utility>

#include "base/threads.h"
#include "base/time.h"

namespace bpfsamp::collect {

SliceSweeper::SliceSweeper(std::function<SliceClock()> slices,
                           std::function<void(uint64_t slice_ns)> sweep)
    : slices_(std::move(slices)),
      sweep_(std::move(sweep)),
      thread_(std::bind_front(&SliceSweeper::run, this)) {}

bool SliceSweeper::sleep_until(uint64_t time_ns, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const std::chrono::nanoseconds left(time_ns - std::min(time_ns, monotonic_ns()));
  stopped_.wait_for(lock, stop, left, [] { return false; });
  return !stop.stop_requested();
}

void SliceSweeper::run(const std::stop_token& stop) {
  constexpr uint64_t kPausePerCost = 50;
  constexpr uint64_t kMarginNs = 2'000'000;
  become_background_thread("bpfsamp-sweep");
  uint64_t cost_ns = 0;
  uint64_t last_took_ns = 0;
  for (uint64_t earliest_ns = 0; sleep_until(earliest_ns, stop);) {
    const SliceClock slices = slices_();
    if (!sleep_until(slices.due_ns() - cost_ns - kMarginNs, stop)) return;
    const uint64_t start_ns = monotonic_ns();
    sweep_(slices.slice_ns());
    const uint64_t took_ns = monotonic_ns() - start_ns;
    // One slow sweep has only been the first to need some file.
    cost_ns = std::min(took_ns, std::exchange(last_took_ns, took_ns));
    earliest_ns = std::max(std::max(slices.due_ns(), start_ns) + (slices.slice_ns() / 4),
                           start_ns + (cost_ns * kPausePerCost));
  }
}

}  // namespace bpfsamp::collect
