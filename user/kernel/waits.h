#pragma once

#include <functional>
#include <map>
#include <memory>

#include "bpfsamp/waits.h"
#include "kernel/maps.h"
#include "kernel/objects.h"

namespace bpfsamp::kernel {

// Userspace's part of bpf/waits.bpf.c: the span of time that counts, the sweep over all tasks, and
// the events with which a CPU interrupts itself.
class Waits {
 public:
  enum class Which : uint8_t { kAll, kOfScripts };

  // Before the object is loaded.
  [[nodiscard]] static Result<Waits> prepare(const SamplingObject& object);
  // After it. `interrupts` says whether the query needs the waiting threads' memory.
  [[nodiscard]] Status attach(bool interrupts);
  // Also for one that has been offline.
  [[nodiscard]] Status open_cpu(int cpu);

  void begin(uint64_t time_ns) const;
  // Only the first call counts.
  void end(uint64_t time_ns) const;
  // Credits the waits that go on. `make_room` must empty the rings and wait for the answers.
  [[nodiscard]] Status sweep(Which which, const std::function<void()>& make_room) const;

  [[nodiscard]] bpf_program& sweep_program() const { return object_.program("sweep"); }

 private:
  struct Interrupter {
    Fd event;
    std::shared_ptr<void> buffer;
  };

  [[nodiscard]] wait_control& control() const { return *control_.at<wait_control>(); }

  SamplingObject object_;
  MappedArray control_;
  Fd iterator_;
  bool interrupts_ = false;
  std::map<int, Interrupter> interrupters_;  // By CPU.
};

}  // namespace bpfsamp::kernel
