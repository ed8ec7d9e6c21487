#pragma once

#include <atomic>
#include <future>
#include <map>
#include <memory>
#include <thread>

#include "base/fd.h"
#include "base/result.h"

struct ring_buffer;

namespace bpfsamp::kernel {

// A thread on each CPU that does nothing but wake up when BPF writes to that CPU's ring. It
// displaces the sampled task, which makes the kernel save that task's vector registers.
class Preemptors {
 public:
  [[nodiscard]] static Result<std::unique_ptr<Preemptors>> create();
  ~Preemptors() { stop(); }

  // Gives the descriptor of the CPU's ring, once its thread is ready.
  [[nodiscard]] Result<int> add(int cpu);
  // Whether that CPU's thread runs there with real-time priority.
  [[nodiscard]] bool preempts(int cpu) const {
    return preemptors_.at(cpu).pinned && preemptors_.at(cpu).real_time;
  }
  [[nodiscard]] bool has_real_time_priority() const { return has_real_time_priority_; }
  // Each thread runs once more, so no sample is left waiting.
  void stop();

 private:
  struct Preemptor {
    Fd ring;
    std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> reader;
    bool pinned = false;
    bool real_time = false;
    std::thread listener;
  };

  Preemptors() = default;
  void listen(int cpu, Preemptor& preemptor, std::promise<void> ready);

  Fd stop_;
  std::map<int, Preemptor> preemptors_;  // By CPU.
  std::atomic<bool> has_real_time_priority_ = true;
};

}  // namespace bpfsamp::kernel
