#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "collect/collector.h"
#include "collect/completer.h"
#include "collect/memory_pieces.h"
#include "kernel/counters.h"
#include "kernel/hotplug.h"
#include "kernel/program.h"

struct ring_buffer;

namespace bpfsamp::collect {

// Empties a query's rings on a thread of its own, which touches no file. So neither the host, nor
// naming, nor output can delay it. Thread-safe.
class Drain {
 public:
  // All of these must outlive the drain, which alone changes them from now on.
  struct Parts {
    const plan::Job& job;
    kernel::QueryMaps& maps;
    const std::vector<std::unique_ptr<kernel::Program>>& programs;
    kernel::Counters& counters;
    Resolver& resolver;
    host::RecordRings::Watching* watching;  // These two are null if the job has no use for them.
    std::shared_ptr<containers::Directory> cgroups;
    SliceClock slices;
  };

  struct Progress {
    uint64_t seen = 0;
    uint64_t lost = 0;
  };

  [[nodiscard]] static Result<std::unique_ptr<Drain>> start(const Parts& parts);
  ~Drain();

  // Enables the counters. `earlier` may be null. Else it ignores samples from the same moment on,
  // CPU by CPU.
  void begin(Drain* earlier);
  // Closes the counters.
  void stop();
  // Everything since the last call. It waits for the resolver. For one thread at a time.
  [[nodiscard]] profile::Parts<profile::RawProfile> collect(profile::WantedParts wanted);
  // Called on the drain's thread when collect() would save memory.
  void on_pile(std::function<void()> callback);

  [[nodiscard]] Progress progress();
  [[nodiscard]] size_t kernel_bytes();
  // What went wrong, each told once.
  [[nodiscard]] std::vector<std::string> take_problems();

 private:
  struct FreeRing {
    void operator()(ring_buffer* ring) const;
  };
  // A record on its way to the resolver.
  struct Miss {
    Ticket ticket;
    std::vector<uint64_t> words;
    std::vector<runtimes::Piece> pieces;

    [[nodiscard]] size_t bytes() const;
  };

  explicit Drain(const Parts& parts);
  [[nodiscard]] std::unique_lock<std::mutex> lock_first();
  [[nodiscard]] Status add_cpu(int cpu);
  [[nodiscard]] Status restore_cpu(int cpu);
  void report_cpu(int cpu, const Status& restored);
  void take_samples(int cpu, bool takes);
  template <typename Visit>
  void for_each_waits(Visit visit);
  void sweep_waits(kernel::Waits::Which which = kernel::Waits::Which::kAll);
  void sweep_scripts_meanwhile();
  void resolve_all();
  void count_lost_mappings(profile::Accounting& accounting);
  void run();
  void drain_rings();
  int handle_record(std::span<const std::byte> bytes);
  void look_for_runtimes(const waiting_process& process);
  void add_backlog(ptrdiff_t bytes);
  void resolve(std::vector<Miss>& misses);
  void report_pile();
  [[nodiscard]] profile::Accounting take_reading(size_t event);
  void forgive_last_periods(size_t event, profile::Accounting& accounting) const;

  Parts parts_;
  const size_t max_backlog_;
  std::optional<kernel::Hotplug> hotplug_;
  Fd stop_signal_;
  std::thread thread_;
  std::jthread sweeper_;
  std::atomic<size_t> backlog_ = 0;
  Warnings problems_;
  std::mutex turnstile_;
  std::mutex sweeping_;

  std::mutex mutex_;  // Guards the parts and the members down to the next comment.
  std::map<int, std::unique_ptr<ring_buffer, FreeRing>> rings_;  // By CPU.
  Collector collector_;
  MemoryPieces pieces_;
  std::vector<Miss> misses_;                                      // Of the present round.
  absl::flat_hash_set<std::pair<uint64_t, uint64_t>> announced_;  // Images and their code's size.
  std::vector<kernel::Reading> reported_;
  std::function<void()> on_pile_;
  uint64_t round_start_ns_ = 0;
  std::optional<uint64_t> stop_ns_;
  bool takes_samples_ = false;

  // For the resolver's thread.
  Completer completer_;
  Resolver::Member member_;
  uint64_t lost_mappings_ = 0;
};

}  // namespace bpfsamp::collect
