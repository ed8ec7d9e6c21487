#pragma once

#include <functional>
#include <thread>

namespace bpfsamp::collect {

// Repeats a task on a thread of its own, for as long as it lives: every 50 ms at first, later after
// each hundredth of its age, and for at most a fiftieth of the time.
[[nodiscard]] std::jthread start_paced_task(const char* thread_name, std::function<void()> task);

}  // namespace bpfsamp::collect
