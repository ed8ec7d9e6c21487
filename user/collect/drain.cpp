#include "collect/drain.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>

#include <bpf/libbpf.h>
#include <fmt/core.h>

#include "base/files.h"
#include "base/threads.h"
#include "base/time.h"
#include "collect/paced_task.h"

namespace bpfsamp::collect {
namespace {

constexpr int kIdleMilliseconds = 1000;
constexpr int kThreadLookMilliseconds = 20;

Collector::Setup setup_for(const plan::Job& job, host::Host& host, const SliceClock& slices) {
  RecordFormat format{static_cast<size_t>(job.plan.key_words), job.key_area(),
                      job.max_kernel_frames};
  for (const sources::Sampling& sampling : job.samplings) {
    format.has_precise_leaf.push_back(sampling.fixed.precise != 0 &&
                                      job.plan.has(query::Column::Kind::kStack));
  }
  return {job.plan,
          std::move(format),
          job.options.max_keys,
          job.seed,
          std::bind_front(&host::Host::file, &host),
          monotonic_ns,
          slices};
}

}  // namespace

void Drain::FreeRing::operator()(ring_buffer* ring) const { ring_buffer__free(ring); }

size_t Drain::Miss::bytes() const {
  constexpr size_t kOverhead = 256;  // With its ticket, and later its answer.
  size_t sum = kOverhead + (words.size() * 8);
  for (const runtimes::Piece& piece : pieces) sum += sizeof piece + piece.bytes.size();
  return sum;
}

Drain::Drain(const Parts& parts)
    : parts_(parts),
      max_backlog_(std::clamp(2 * parts.maps.sizes.ring_bytes * parts.job.cpus.size(), 4 * kMiB,
                              std::max(32 * kMiB, 2 * parts.maps.sizes.ring_bytes))),
      stop_signal_(eventfd(0, EFD_CLOEXEC)),
      collector_(setup_for(parts.job, parts.resolver.host(), parts.slices)),
      reported_(parts.programs.size()),
      completer_(parts.job, collector_.format(), parts.maps.state(), parts.resolver,
                 parts.cgroups.get()) {
  member_.drained_ns = member_.named_ns = monotonic_ns();
  member_.cgroups = std::move(parts_.cgroups);
  member_.on_cgroups = std::bind_front(&Completer::judge_cgroups, &completer_);
}

Result<std::unique_ptr<Drain>> Drain::start(const Parts& parts) {
  std::unique_ptr<Drain> drain(new Drain(parts));
  if (!drain->stop_signal_.valid()) return system_failure("cannot make an eventfd");
  drain->hotplug_ = TRY(kernel::Hotplug::listen());
  for (const int cpu : parts.job.cpus) TRY(drain->add_cpu(cpu));
  parts.resolver.call([&self = *drain] {
    self.parts_.resolver.join(self.member_);
    if (self.member_.cgroups) self.completer_.judge_cgroups(self.member_.cgroups->present());
    if (self.parts_.watching != nullptr)
      self.lost_mappings_ = host::RecordRings::lost_records(*self.parts_.watching);
  });
  return drain;
}

Drain::~Drain() {
  stop();
  parts_.resolver.call([this] {
    parts_.resolver.leave(member_);
    member_.cgroups.reset();
  });
}

Status Drain::add_cpu(int cpu) {
  const auto on_record = [](void* self, void* data, size_t size) {
    return static_cast<Drain*>(self)->handle_record({static_cast<const std::byte*>(data), size});
  };
  ring_buffer* ring = ring_buffer__new(parts_.maps.rings.at(cpu).get(), on_record, this, nullptr);
  if (ring == nullptr) return system_failure("cannot map a ring buffer");
  rings_[cpu].reset(ring);
  for (size_t event = 0; event < parts_.programs.size(); ++event) {
    for (const kernel::Table& table : parts_.programs[event]->tables(cpu))
      collector_.add_table(event, table);
    parts_.programs[event]->take_samples(cpu, takes_samples_);
  }
  return {};
}

template <typename Visit>
void Drain::for_each_waits(Visit visit) {
  for (const auto& program : parts_.programs) {
    if (program->waits() != nullptr) visit(*program->waits());
  }
}

void Drain::resolve_all() {
  std::unique_lock lock = lock_first();
  drain_rings();
  lock.unlock();
  parts_.resolver.call([] {});
}

void Drain::sweep_waits(kernel::Waits::Which which) {
  const std::lock_guard one_at_a_time(sweeping_);
  for_each_waits([&](const kernel::Waits& waits) {
    const Status swept = waits.sweep(which, [this] { resolve_all(); });
    if (!swept)
      problems_.add("threads that are still waiting are left out: " + swept.error().cause);
  });
}

// A wait that ends with its process is too late for a script's frames, so it is credited meanwhile.
void Drain::sweep_scripts_meanwhile() {
  if (!parts_.job.has_script_frames() ||
      std::ranges::none_of(parts_.job.samplings, &sources::Sampling::sweeps_scripts))
    return;
  sweeper_ = start_paced_task("bpfsamp-sweep", [this] {
    sweep_waits(kernel::Waits::Which::kOfScripts);
    resolve_all();
  });
}

void Drain::begin(Drain* earlier) {
  // The first makes each task's storage. On older kernels that can sleep, and hides all storage
  // from its CPU's switches meanwhile. The second notes the waits that began then.
  sweep_waits();
  sweep_waits();
  const auto lock = lock_first();
  const auto earlier_lock =
      earlier != nullptr ? earlier->lock_first() : std::unique_lock<std::mutex>();
  // With a query to replace, the counters must be running when the turn passes.
  if (earlier != nullptr) parts_.counters.enable();
  for (const auto& [cpu, ring] : rings_) {
    if (earlier != nullptr) earlier->take_samples(cpu, false);
    take_samples(cpu, true);
  }
  const uint64_t now_ns = monotonic_ns();
  for_each_waits([now_ns](const kernel::Waits& waits) { waits.begin(now_ns); });
  if (earlier != nullptr)
    earlier->for_each_waits([now_ns](const kernel::Waits& waits) { waits.end(now_ns); });
  collector_.start_window();
  if (earlier == nullptr) parts_.counters.enable();
  thread_ = std::thread(&Drain::run, this);
  sweep_scripts_meanwhile();
}

void Drain::take_samples(int cpu, bool takes) {
  takes_samples_ = takes;
  for (const auto& program : parts_.programs) program->take_samples(cpu, takes);
}

void Drain::stop() {
  {
    const auto lock = lock_first();
    if (stop_ns_) return;
    stop_ns_ = monotonic_ns();
    for_each_waits([this](const kernel::Waits& waits) { waits.end(*stop_ns_); });
    // Closing probes takes long, and meanwhile a call could be seen to begin and not to end.
    for (const auto& [cpu, ring] : rings_) take_samples(cpu, false);
    parts_.counters.close();
    if (parts_.maps.preemptors) parts_.maps.preemptors->stop();
  }
  sweeper_ = {};
  sweep_waits();
  for (const auto& program : parts_.programs) program->detach();
  eventfd_write(stop_signal_.get(), 1);
  if (thread_.joinable()) thread_.join();
}

// Callers queue up first, since a busy thread would otherwise take the mutex again at once.
std::unique_lock<std::mutex> Drain::lock_first() {
  const std::lock_guard queue(turnstile_);
  return std::unique_lock(mutex_);
}

void Drain::run() {
  become_background_thread("bpfsamp-drain");
  raise_thread_priority();
  enum { kStop, kHotplug, kFirstRing };
  std::vector<pollfd> sources{{stop_signal_.get(), POLLIN}, {hotplug_->poll_fd(), POLLIN}};
  for (uint64_t next_look_ns = 0; sources[kStop].revents == 0;) {
    uint64_t slice_due_ns = 0;
    {
      const auto lock = lock_first();
      for (const int cpu :
           sources[kHotplug].revents != 0 && !stop_ns_ ? hotplug_->arrivals() : CpuList()) {
        report_cpu(cpu, restore_cpu(cpu));
      }
      if (sources.size() != kFirstRing + rings_.size()) {
        sources.resize(kFirstRing);
        for (const auto& [cpu, ring] : rings_)
          sources.push_back({parts_.maps.rings.at(cpu).get(), POLLIN});
      }
      const bool ends_slice = monotonic_ns() >= collector_.slices().due_ns();
      if (ends_slice) collector_.observe();
      drain_rings();
      if (ends_slice) collector_.close_slice();
      slice_due_ns = collector_.slices().due_ns();
      if (monotonic_ns() >= next_look_ns && parts_.counters.is_bound_to_threads()) {
        next_look_ns = monotonic_ns() + (kThreadLookMilliseconds * uint64_t{1'000'000});
        if (parts_.counters.follow_live_threads()) {
          problems_.add(
              fmt::format("a uprobe moved to another thread when its own ended, and missed the "
                          "hits of about {} ms",
                          kThreadLookMilliseconds));
        }
      }
    }
    const uint64_t until_slice_ns = slice_due_ns - std::min(slice_due_ns, monotonic_ns());
    poll(sources.data(), sources.size(),
         static_cast<int>(
             std::min<uint64_t>((until_slice_ns / 1'000'000) + 1,
                                next_look_ns != 0 ? kThreadLookMilliseconds : kIdleMilliseconds)));
  }
}

Status Drain::restore_cpu(int cpu) {
  if (!rings_.contains(cpu)) {
    if (!parts_.maps.rings.contains(cpu)) TRY(parts_.maps.add_cpus({cpu}));
    for (const auto& program : parts_.programs) TRY(program->add_cpus({cpu}));
    TRY(add_cpu(cpu));
  }
  if (parts_.watching != nullptr) {
    parts_.resolver.post([this, cpu] {
      report_cpu(cpu, parts_.resolver.host().tracker().rings().reopen_cpu(*parts_.watching, cpu));
    });
  }
  for_each_waits([&](kernel::Waits& waits) { report_cpu(cpu, waits.open_cpu(cpu)); });
  return parts_.counters.reopen_cpu(cpu);
}

void Drain::report_cpu(int cpu, const Status& restored) {
  // ENODEV: it has gone again, and will be announced again.
  if (restored || restored.error().error_number == ENODEV) return;
  problems_.add(
      fmt::format("CPU {} came online but is not sampled: {}", cpu, restored.error().cause));
}

// Takes from each ring what it held at the start, so that a busy CPU cannot shut out the others.
void Drain::drain_rings() {
  round_start_ns_ = monotonic_ns();
  for (const auto& [cpu, ring] : rings_) ring_buffer__consume(ring.get());
  if (!misses_.empty()) {
    parts_.resolver.post(
        [this, misses = std::exchange(misses_, {})]() mutable { resolve(misses); });
  }
  member_.drained_ns = round_start_ns_;
  report_pile();
}

void Drain::report_pile() {
  if (collector_.has_pile() && on_pile_) on_pile_();
}

int Drain::handle_record(std::span<const std::byte> bytes) {
  if (const auto* piece = reinterpret_cast<const memory_piece*>(bytes.data());
      piece->mark == MEMORY_PIECE_MARK) {
    pieces_.add(*piece, bytes.subspan(sizeof *piece));
    collector_.count_ring_bytes(piece->event, bytes.size());
    return 0;
  }
  if (const auto* process = reinterpret_cast<const waiting_process*>(bytes.data());
      process->mark == WAITING_PROCESS_MARK) {
    look_for_runtimes(*process);
    return 0;
  }
  const RecordView record(collector_.format(), bytes);
  std::vector<runtimes::Piece> pieces = pieces_.take(record);
  if (const std::optional<Ticket> ticket = collector_.post(record, backlog_ < max_backlog_)) {
    const auto* words = reinterpret_cast<const uint64_t*>(bytes.data());
    misses_.push_back({*ticket, {words, words + (bytes.size() / 8)}, std::move(pieces)});
    add_backlog(static_cast<ptrdiff_t>(misses_.back().bytes()));
  }
  return record.head.time > round_start_ns_ ? -EAGAIN : 0;
}

void Drain::look_for_runtimes(const waiting_process& process) {
  constexpr size_t kMaxAnnounced = 8192;
  if (announced_.size() > kMaxAnnounced) announced_.clear();
  if (!announced_.emplace(process.image, process.code_pages).second) return;
  parts_.resolver.post([&resolver = parts_.resolver, process] {
    resolver.keep_up();
    const record head{.pid = process.pid, .time = process.time, .image = process.image};
    for (const binary::CodeMapping& mapping :
         resolver.host().tracker().all_code(static_cast<pid_t>(head.pid), head.time))
      resolver.scripts().meet(head, mapping);
  });
}

// The programs send no stack bytes once the backlog is half full.
void Drain::add_backlog(ptrdiff_t bytes) {
  const size_t backlog = backlog_ += bytes;
  kernel::shared_store(parts_.maps.state().backlog,
                       backlog * parts_.maps.sizes.ring_bytes / max_backlog_);
}

void Drain::resolve(std::vector<Miss>& misses) {
  std::vector<std::tuple<size_t, Ticket, Decoded>> answers;
  for (Miss& miss : misses) {
    parts_.resolver.keep_up();
    const auto bytes = static_cast<ptrdiff_t>(miss.bytes());
    const std::vector<uint64_t> words = std::move(miss.words);
    const RecordView record(collector_.format(), std::as_bytes(std::span(words)));
    answers.emplace_back(record.head.event, miss.ticket,
                         completer_.complete(record, std::exchange(miss.pieces, {})));
    add_backlog(-bytes);
  }
  const auto lock = lock_first();
  for (const auto& [event, ticket, decoded] : answers) collector_.settle(event, ticket, decoded);
  add_backlog(0);  // Both threads store it, and an older value may have come last.
  report_pile();
}

profile::Accounting Drain::take_reading(size_t event) {
  profile::Accounting accounting;
  const sources::Sampling& sampling = parts_.job.samplings[event];
  if (!sampling.follows_scope()) return accounting;
  const kernel::Reading now = parts_.counters.read(event);
  const kernel::Reading before = std::exchange(reported_[event], now);
  accounting.enabled_ns = now.enabled_ns - before.enabled_ns;
  accounting.running_ns = std::min(now.running_ns - before.running_ns, accounting.enabled_ns);
  if (sampling.has_counter_value) accounting.counter_value = now.value - before.value;
  return accounting;
}

// Each CPU ends within a period, which is no gap.
void Drain::forgive_last_periods(size_t event, profile::Accounting& accounting) const {
  const sources::Sampling& sampling = parts_.job.samplings[event];
  if (sampling.comes_in_bursts || accounting.counter_value <= accounting.periods_seen) return;
  const perf_event_attr& attr = sampling.event.counters.front().attr;
  const uint64_t period =
      attr.freq == 0 ? attr.sample_period
                     : accounting.counter_value /
                           (1 + (accounting.running_ns / 1000 * sampling.frequency / 1'000'000));
  accounting.counter_value -=
      std::min(accounting.counter_value - accounting.periods_seen, period * parts_.job.cpus.size());
}

profile::Parts<profile::RawProfile> Drain::collect(profile::WantedParts wanted) {
  sweep_waits();
  for (const auto& program : parts_.programs) {
    if (const Status ended = program->end_window(); !ended)
      problems_.add("losses may be counted late: " + ended.error().cause);
  }
  std::unique_lock lock = lock_first();
  const std::optional<uint64_t> stop_ns = stop_ns_;
  collector_.observe();
  drain_rings();
  for (size_t event = 0; event < parts_.programs.size(); ++event)
    collector_.add_accounting(event, take_reading(event));
  lock.unlock();

  // As a task, since the records that were posted before it are then settled.
  return parts_.resolver.call([&] {
    profile::Accounting of_mappings;
    count_lost_mappings(of_mappings);
    std::unique_lock closing = lock_first();
    collector_.add_accounting(0, of_mappings);
    profile::Parts<profile::RawProfile> closed = collector_.close_window(stop_ns, wanted);
    closing.unlock();
    if (member_.cgroups) parts_.resolver.follow_cgroups(*member_.cgroups);
    for (std::optional<profile::RawProfile>* raw : {&closed.whole, &closed.totals}) {
      if (!*raw) continue;
      for (auto& [id, names] : (*raw)->cgroups) names = member_.cgroups->names(id);
      for (size_t event = 0; stop_ns && event < parts_.programs.size(); ++event)
        forgive_last_periods(event, (*raw)->events[event].accounting);
    }
    if (closed.whole) member_.named_ns = closed.whole->slice.end_ns;
    return closed;
  });
}

void Drain::count_lost_mappings(profile::Accounting& accounting) {
  if (parts_.watching == nullptr) return;
  const uint64_t lost = host::RecordRings::lost_records(*parts_.watching);
  if (lost == lost_mappings_) return;
  accounting.details["mapping_records_lost"] = lost - std::exchange(lost_mappings_, lost);
  problems_.add(
      "the kernel dropped records of memory mappings, because bpfsamp was stopped or fell behind; "
      "code that came and went in that time is unknown, and its stacks are cut as unmapped code");
}

void Drain::on_pile(std::function<void()> callback) {
  const auto lock = lock_first();
  on_pile_ = std::move(callback);
}

Drain::Progress Drain::progress() {
  const auto lock = lock_first();
  Progress progress;
  for (size_t event = 0; event < parts_.programs.size(); ++event) {
    const scratch_counts counts = collector_.kernel_counts(event);
    progress.seen += counts.seen;
    for (const uint64_t lost : counts.lost) progress.lost += lost;
  }
  return progress;
}

size_t Drain::kernel_bytes() {
  const auto lock = lock_first();
  size_t bytes = parts_.maps.bytes();
  for (const auto& program : parts_.programs) bytes += program->bytes();
  return bytes;
}

std::vector<std::string> Drain::take_problems() {
  std::vector<std::string> problems = problems_.take();
  for (std::string& problem : completer_.take_problems()) problems.push_back(std::move(problem));
  return problems;
}

}  // namespace bpfsamp::collect
