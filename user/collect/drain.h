#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "collect/decoder.h"
#include "collect/ledger.h"
#include "kernel/counters.h"
#include "kernel/hotplug.h"

struct ring_buffer;

namespace bpfsamp::collect {

// Empties the rings on a thread of its own, so that neither naming nor output can delay it.
class Drain {
 public:
  // All of these must outlive the drain, which alone uses them from now on.
  struct Parts {
    const plan::Job& job;
    const kernel::SharedMaps& maps;
    const std::vector<kernel::Program>& programs;
    kernel::Counters& counters;
    host::Tracker* tracker;
    containers::Directory* cgroups;
    symbols::Symbolizer& symbolizer;
  };

  // Enables the counters.
  [[nodiscard]] static Result<std::unique_ptr<Drain>> start(const Parts& parts);
  ~Drain();

  // Closes the counters.
  void stop();
  // Everything since the last call. The previous batch must have been named by now.
  [[nodiscard]] Batch collect();
  [[nodiscard]] size_t pending_bytes() const { return pending_bytes_; }
  // What went wrong on the thread, each told once.
  [[nodiscard]] std::vector<std::string> take_problems();

 private:
  struct FreeRings {
    void operator()(ring_buffer* rings) const;
  };

  explicit Drain(const Parts& parts);
  [[nodiscard]] std::unique_lock<std::mutex> lock_first();
  void run();
  void drain_rings();
  int handle_record(const record& head, size_t bytes);
  void restore_cpus();
  void add_reading(size_t event, profile::Accounting& accounting);
  void attach_names(Batch& batch);
  void forget_old();

  Parts parts_;
  std::optional<kernel::Hotplug> hotplug_;
  Fd stop_signal_;
  std::thread thread_;
  std::atomic<size_t> pending_bytes_ = 0;
  std::mutex turnstile_;

  std::mutex mutex_;  // Guards the parts and all below.
  std::vector<std::unique_ptr<ring_buffer, FreeRings>> rings_;
  Decoder decoder_;
  std::vector<Ledger> ledgers_;
  std::vector<kernel::Reading> reported_;
  std::vector<std::string> problems_;
  uint64_t round_start_ns_ = 0;
  uint64_t last_collect_ns_ = 0;
  bool stopped_ = false;
};

}  // namespace bpfsamp::collect
