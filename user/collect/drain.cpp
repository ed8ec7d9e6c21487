#include "collect/drain.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <bpf/libbpf.h>
#include <fmt/core.h>

#include "base/time.h"
#include "bpfsamp/code_address.h"

namespace bpfsamp::collect {
namespace {

constexpr int kIdleMilliseconds = 1000;
constexpr int kDrainNiceness = -10;  // So that the profiled load cannot starve it.
constexpr size_t kIdleFilesKept = 128;
// A record gets its time a little before it is visible, more so if its program is preempted.
constexpr uint64_t kRecordDelayNs = 1'000'000'000;

// Mapping records wake the thread at once, so that it opens a short process's files in time. In a
// storm of processes those wake-ups would be most of its cost, so it then looks at intervals.
class WakeBudget {
 public:
  static constexpr int kGapMilliseconds = 4;

  [[nodiscard]] bool allows_wake() const { return paid_until_ns_ < monotonic_ns() + kBurstNs; }
  void spend() {
    const uint64_t now = monotonic_ns();
    paid_until_ns_ = std::min(std::max(paid_until_ns_, now), now + kBurstNs) + kGapNs;
  }

 private:
  static constexpr uint64_t kGapNs = kGapMilliseconds * uint64_t{1'000'000};
  static constexpr uint64_t kBurstNs = 128 * kGapNs;
  uint64_t paid_until_ns_ = 0;
};

// Calls `visit` with each code address of a key. Return addresses point into their call.
template <typename Visit>
void for_each_code(const Key& key, const query::Plan& plan, Visit visit) {
  for (const query::Column& column : plan.columns) {
    if (column.holds_code_address()) visit(key.words[column.word]);
  }
  for (size_t i = plan.key_words; i < key.words.size(); ++i) visit(key.words[i]);
  if (key.precise_leaf != 0) visit(key.precise_leaf);
}

}  // namespace

void Drain::FreeRings::operator()(ring_buffer* rings) const { ring_buffer__free(rings); }

Drain::Drain(const Parts& parts)
    : parts_(parts),
      stop_signal_(eventfd(0, EFD_CLOEXEC)),
      decoder_(parts.job, parts.maps, parts.tracker, parts.cgroups, parts.symbolizer),
      ledgers_(parts.programs.begin(), parts.programs.end()),
      reported_(parts.programs.size()) {}

Result<std::unique_ptr<Drain>> Drain::start(const Parts& parts) {
  std::unique_ptr<Drain> drain(new Drain(parts));
  if (!drain->stop_signal_.valid()) return system_failure("cannot make an eventfd");
  drain->hotplug_ = TRY(kernel::Hotplug::listen());
  const auto on_record = [](void* self, void* data, size_t bytes) {
    return static_cast<Drain*>(self)->handle_record(*static_cast<const record*>(data), bytes);
  };
  for (const Fd& ring : parts.maps.rings) {
    if (!drain->rings_.emplace_back(
            ring_buffer__new(ring.get(), on_record, drain.get(), nullptr))) {
      return system_failure("cannot map a ring buffer");
    }
  }
  drain->decoder_.follow_cgroups();
  parts.counters.enable();
  drain->thread_ = std::thread(&Drain::run, drain.get());
  return drain;
}

Drain::~Drain() { stop(); }

void Drain::stop() {
  if (!thread_.joinable()) return;
  {
    const auto lock = lock_first();
    parts_.counters.close();
    if (parts_.maps.preemptors) parts_.maps.preemptors->stop();
    stopped_ = true;
  }
  eventfd_write(stop_signal_.get(), 1);
  thread_.join();
}

// Callers queue up first, since a busy thread would otherwise take the mutex again at once.
std::unique_lock<std::mutex> Drain::lock_first() {
  const std::lock_guard queue(turnstile_);
  return std::unique_lock(mutex_);
}

void Drain::run() {
  pthread_setname_np(pthread_self(), "bpfsamp-drain");
  setpriority(PRIO_PROCESS, gettid(), kDrainNiceness);
  enum { kStop, kHotplug, kCgroups, kTracker };
  const int tracker_fd = parts_.tracker != nullptr ? parts_.tracker->poll_fd() : -1;
  std::vector<pollfd> sources{{stop_signal_.get(), POLLIN},
                              {hotplug_->poll_fd(), POLLIN},
                              {parts_.cgroups != nullptr ? parts_.cgroups->poll_fd() : -1, POLLIN},
                              {tracker_fd, POLLIN}};
  for (const Fd& ring : parts_.maps.rings) sources.push_back({ring.get(), POLLIN});

  WakeBudget budget;
  while (true) {
    const bool prompt = budget.allows_wake();
    sources[kTracker].fd = prompt ? tracker_fd : -1;
    poll(sources.data(), sources.size(), prompt ? kIdleMilliseconds : WakeBudget::kGapMilliseconds);
    if (sources[kStop].revents != 0) return;
    budget.spend();
    const auto lock = lock_first();
    if (sources[kHotplug].revents != 0) restore_cpus();
    if (sources[kCgroups].revents != 0) decoder_.follow_cgroups();
    drain_rings();
  }
}

// Takes from each ring what it held at the start, so that a busy CPU cannot shut out the others.
void Drain::drain_rings() {
  round_start_ns_ = monotonic_ns();
  decoder_.follow_processes();
  for (const auto& ring : rings_) ring_buffer__consume(ring.get());
  const uint64_t settled_ns = round_start_ns_ - std::min(round_start_ns_, kRecordDelayNs);
  if (parts_.tracker != nullptr) parts_.tracker->forget_before(settled_ns);
  // Most short-lived cgroups are never sampled, and need not wait for the next batch.
  if (parts_.cgroups != nullptr) parts_.cgroups->forget_unkept(settled_ns);
  size_t pending = 0;
  for (const Ledger& ledger : ledgers_) pending += ledger.pending_bytes();
  pending_bytes_ = pending;
}

int Drain::handle_record(const record& head, size_t bytes) {
  if (head.event == STACK_PAGE_MARK) {
    const auto& page = reinterpret_cast<const stack_page&>(head);
    decoder_.add_stack_page(page);
    ledgers_[page.event].add_ring_bytes(bytes);
    return 0;
  }
  const size_t body_bytes = bytes - sizeof head;
  const std::span body(reinterpret_cast<const __u64*>(&head + 1), body_bytes / 8);
  const size_t key_area = parts_.programs[head.event].key_area();
  ledgers_[head.event].post(head, decoder_.decode(head, body, key_area, body_bytes), bytes);
  return head.time > round_start_ns_ ? -EAGAIN : 0;
}

void Drain::restore_cpus() {
  if (stopped_) return;
  for (const int cpu : hotplug_->arrivals()) {
    Status restored = parts_.tracker != nullptr ? parts_.tracker->reopen_cpu(cpu) : Status{};
    if (restored) restored = parts_.counters.reopen_cpu(cpu);
    // ENODEV: it has gone again, and will be announced again.
    if (!restored && restored.error().error_number != ENODEV) {
      problems_.push_back(
          fmt::format("CPU {} came online but is not sampled: {}", cpu, restored.error().cause));
    }
  }
}

void Drain::add_reading(size_t event, profile::Accounting& accounting) {
  const sources::Sampling& sampling = parts_.job.samplings[event];
  if (!sampling.follows_scope()) return;
  const kernel::Reading now = parts_.counters.read(event);
  const kernel::Reading before = std::exchange(reported_[event], now);
  accounting.enabled_ns = now.enabled_ns - before.enabled_ns;
  accounting.running_ns = std::min(now.running_ns - before.running_ns, accounting.enabled_ns);
  if (sampling.has_counter_value) accounting.counter_value = now.value - before.value;
}

void Drain::attach_names(Batch& batch) {
  const query::Plan& plan = parts_.job.plan;
  uint32_t last_file = UINT32_MAX;
  const auto add_file = [&](uint64_t code) {
    if (!code_is_in_file(code) || code_file(code) == last_file) return;
    last_file = code_file(code);
    if (!batch.files.contains(last_file)) batch.files[last_file] = parts_.tracker->file(last_file);
  };
  for (const EventBatch& event : batch.events) {
    for (const CountedKey& row : event.rows) {
      for_each_code(*row.key, plan, add_file);
      for (const query::Column& column : plan.columns) {
        if (column.kind != query::Column::Kind::kCgroup) continue;
        const uint64_t id = row.key->words[column.word];
        if (!batch.cgroups.contains(id)) batch.cgroups[id] = parts_.cgroups->names(id);
      }
    }
  }
}

// What was gone before the previous batch was collected can be in no later one.
void Drain::forget_old() {
  if (last_collect_ns_ <= kRecordDelayNs) return;
  const uint64_t settled_ns = last_collect_ns_ - kRecordDelayNs;
  if (parts_.cgroups != nullptr) parts_.cgroups->forget_removed(settled_ns);
  if (parts_.tracker == nullptr) return;
  for (const uint32_t id : parts_.tracker->retire_files(settled_ns, kIdleFilesKept)) {
    decoder_.forget_file(id);
    parts_.symbolizer.forget(id);
  }
}

Batch Drain::collect() {
  const auto lock = lock_first();
  forget_old();
  last_collect_ns_ = monotonic_ns();
  for (Ledger& ledger : ledgers_) ledger.observe();
  decoder_.follow_cgroups();
  drain_rings();
  Batch batch;
  for (size_t event = 0; event < ledgers_.size(); ++event) {
    batch.events.push_back(ledgers_[event].close_window(stopped_));
    add_reading(event, batch.events.back().accounting);
  }
  pending_bytes_ = 0;
  attach_names(batch);
  return batch;
}

std::vector<std::string> Drain::take_problems() {
  const auto lock = lock_first();
  return std::exchange(problems_, {});
}

}  // namespace bpfsamp::collect
