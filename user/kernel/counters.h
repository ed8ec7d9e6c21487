#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan/job.h"
#include "plan/scope.h"

namespace bpfsamp::kernel {

struct Reading {
  uint64_t value = 0;
  uint64_t enabled_ns = 0;
  uint64_t running_ns = 0;
};

// Why perf_event_open failed, and what to do about it.
[[nodiscard]] Unexpected open_failure(const std::string& name, const perf_event_attr& attr,
                                      int error_number);

// The open perf events of a job, each with its event's program attached.
// Each leads a group of its own, even within braces. From Linux 6.10 the tick looks after leaders
// only: another member stays stopped once it is throttled, and never finds its frequency.
class Counters {
 public:
  // `programs` has a descriptor for each event. `job` and `scope` must outlive this object.
  Counters(const plan::Job& job, const plan::ScopePlan& scope, std::vector<int> programs);

  // Opens them disabled: on the threads if the scope follows threads, else on each CPU.
  [[nodiscard]] Status open(std::span<const pid_t> threads);
  void enable();
  // A CPU that goes offline drops its events, and nothing restores them.
  [[nodiscard]] Status reopen_cpu(int cpu);
  // Whether some probes end with one thread of their process.
  [[nodiscard]] bool is_bound_to_threads() const;
  // Moves those whose thread has ended to another. True if it did.
  bool follow_live_threads();
  // When this returns, no program is running any more. The readings stay.
  void close();

  // The sums since the start.
  [[nodiscard]] Reading read(size_t event) const;

 private:
  struct Open {
    size_t event;
    size_t counter;
    PerfTarget target;
    Fd fd;
    Fd auxiliary;       // Counts in its group, where the PMU demands that.
    pid_t process = 0;  // If it stands for a whole process.
    Fd link;            // If the program is attached with a cookie.
  };

  [[nodiscard]] Status open_cpu(int cpu);
  [[nodiscard]] Status open_on_scope(PerfTarget target);
  [[nodiscard]] Status open_everywhere(size_t event);
  [[nodiscard]] Status open_on_process(size_t event, size_t counter, pid_t process);
  [[nodiscard]] Status open_one(size_t event, size_t counter, PerfTarget target);
  [[nodiscard]] Reading read(const Open& counter) const;
  void control(std::span<const Open> counters, unsigned long request) const;
  template <typename Predicate>
  void retire(Predicate is_retired);

  const plan::Job& job_;
  const plan::ScopePlan& scope_;
  std::vector<int> programs_;
  std::vector<Open> open_;
  std::vector<Reading> retired_;  // By event.
};

}  // namespace bpfsamp::kernel
