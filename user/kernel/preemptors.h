#pragma once

#include <deque>
#include <latch>
#include <memory>
#include <span>
#include <thread>

#include "base/fd.h"
#include "base/result.h"

struct ring_buffer;

namespace bpfsamp::kernel {

// A thread on each CPU that does nothing but wake up when BPF writes to that CPU's ring. It
// displaces the sampled task, which makes the kernel save that task's vector registers.
class Preemptors {
 public:
  [[nodiscard]] static Result<std::unique_ptr<Preemptors>> start(std::span<const Fd> rings_by_cpu);
  ~Preemptors() { stop(); }

  // Whether that CPU's thread runs there with real-time priority.
  [[nodiscard]] bool preempts(size_t cpu) const {
    return preemptors_[cpu].pinned && preemptors_[cpu].real_time;
  }
  [[nodiscard]] bool has_real_time_priority() const { return preemptors_.front().real_time; }
  // Each thread runs once more, so no sample is left waiting.
  void stop();

 private:
  struct Preemptor {
    int cpu;
    int fd;
    std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> reader;
    bool pinned = false;
    bool real_time = false;
    std::thread listener;
  };

  explicit Preemptors(size_t count) : starting_(static_cast<ptrdiff_t>(count)) {}
  void listen(Preemptor& preemptor);

  std::latch starting_;
  Fd stop_;
  std::deque<Preemptor> preemptors_;
};

}  // namespace bpfsamp::kernel
