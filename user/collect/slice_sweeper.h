#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "collect/slice_clock.h"

namespace bpfsamp::collect {

// A wait is dated when it is credited. So that a long one does not fall into a single slice of the
// time axis, this has it credited just before each ends, as far as a fiftieth of the time allows.
class SliceSweeper {
 public:
  // Both are called on its own thread. `sweep` may skip the waits that are shorter than a slice.
  SliceSweeper(std::function<SliceClock()> slices, std::function<void(uint64_t slice_ns)> sweep);

 private:
  void run(const std::stop_token& stop);
  // False once it should stop.
  [[nodiscard]] bool sleep_until(uint64_t time_ns, const std::stop_token& stop);

  std::function<SliceClock()> slices_;
  std::function<void(uint64_t)> sweep_;
  std::mutex mutex_;
  std::condition_variable_any stopped_;
  std::jthread thread_;
};

}  // namespace bpfsamp::collect
