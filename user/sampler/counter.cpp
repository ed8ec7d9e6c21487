#include "sampler/counter.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <fmt/core.h>

#include "base/threads.h"
#include "base/time.h"
#include "base/warnings.h"
#include "collect/count_sums.h"
#include "collect/resolver.h"
#include "kernel/count_tables.h"
#include "kernel/hotplug.h"

namespace bpfsamp::sampler {

struct Counter::State {
  State(plan::CountJob its_job, plan::ScopePlan its_scope)
      : job(std::move(its_job)), scope(std::move(its_scope)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    eventfd_write(end_signal.get(), 1);
    if (thread.joinable()) thread.join();
    if (!resolver) return;
    resolver->call([this] {
      resolver->leave(member);
      member.cgroups.reset();
    });
  }

  Status find_cgroups(const Shared* shared) {
    resolver = shared != nullptr ? shared->resolver()
                                 : TRY(collect::Resolver::start(TRY(helper::Spawner::start())));
    return resolver->call([this]() -> Status {
      member.cgroups = TRY(resolver->host().cgroups(job.options.host_root, job.options.query.host));
      member.drained_ns = UINT64_MAX;
      member.named_ns = monotonic_ns();
      // Which of them have run shows only at a flush.
      member.on_cgroups = [this](std::span<const uint64_t> ids) {
        for (const uint64_t id : ids) member.cgroups->keep(id);
      };
      resolver->join(member);
      member.on_cgroups(member.cgroups->present());
      return job.options.continuous ? Status{}
                                    : member.cgroups->require_match(scope.wanted().selectors);
    });
  }

  // With the mutex held.
  void flush() {
    if (is_stopped) return;
    tables->flush(std::bind_front(&collect::CountSums::add, &sums));
    flushed_ns = monotonic_ns();
  }

  void run() {
    constexpr size_t kPiledOwners = 50'000;
    constexpr int kShortestGapMilliseconds = 1;
    become_background_thread("bpfsamp-count");
    raise_thread_priority();
    enum { kEnd, kHotplug, kTables };
    std::array<pollfd, 3> sources{
        {{end_signal.get(), POLLIN}, {hotplug->poll_fd(), POLLIN}, {tables->poll_fd(), POLLIN}}};
    while (poll(sources.data(), 1, kShortestGapMilliseconds) <= 0) {
      poll(sources.data(), sources.size(), -1);
      const std::lock_guard lock(mutex);
      if (is_stopped) return;
      if (sources[kTables].revents != 0) flush();
      for (const int cpu : sources[kHotplug].revents != 0 ? hotplug->arrivals() : CpuList()) {
        flush();
        if (const Status opened = tables->open_cpu(cpu); !opened)
          problems.add(fmt::format("CPU {} is not counted: {}", cpu, opened.error().cause));
        flush();
      }
      if (sums.size() > kPiledOwners && on_pile) on_pile();
    }
  }

  absl::flat_hash_map<uint64_t, containers::Names> name_cgroups(const std::vector<uint64_t>& ids,
                                                                uint64_t end_ns) {
    absl::flat_hash_map<uint64_t, containers::Names> names{{0, {}}};
    if (!resolver) return names;
    resolver->call([&] {
      resolver->follow_cgroups(*member.cgroups);
      for (const uint64_t id : ids) names.try_emplace(id, member.cgroups->names(id));
      member.named_ns = end_ns;
    });
    return names;
  }

  const plan::CountJob job;
  const plan::ScopePlan scope;
  std::shared_ptr<collect::Resolver> resolver;  // Null unless cgroups need names.
  collect::Resolver::Member member;
  std::optional<kernel::Hotplug> hotplug;
  Fd end_signal{eventfd(0, EFD_CLOEXEC)};
  Warnings problems;

  std::mutex mutex;  // Guards all below.
  std::unique_ptr<kernel::CountTables> tables;
  collect::CountSums sums{job};
  uint64_t start_ns = 0;  // Of `sums`.
  uint64_t flushed_ns = 0;
  bool is_stopped = false;
  std::function<void()> on_pile;
  std::thread thread;
};

Counter::Counter(std::unique_ptr<State> state) : state_(std::move(state)) {}

Counter::~Counter() = default;

Status Counter::check(const plan::Options& options) {
  TRY(plan::CountJob::make(options));
  return {};
}

Result<std::unique_ptr<Counter>> Counter::prepare(const plan::Options& options,
                                                  const Shared* shared) {
  plan::CountJob job = TRY(plan::CountJob::make(options));
  plan::ScopePlan scope = TRY(plan::ScopePlan::of(options.scope, {}));
  auto state = std::make_unique<State>(std::move(job), std::move(scope));
  if (!state->end_signal.valid()) return system_failure("cannot make an eventfd");
  if (state->job.names_cgroups()) TRY(state->find_cgroups(shared));
  state->hotplug = TRY(kernel::Hotplug::listen());
  state->tables = TRY(kernel::CountTables::load(state->job, state->scope));
  return std::unique_ptr<Counter>(new Counter(std::move(state)));
}

void Counter::begin(Recorder* earlier) {
  if (earlier != nullptr) earlier->stop();
  state_->tables->flush([](int /*cpu*/, const count_owner& /*owner*/, auto /*values*/) {});
  state_->start_ns = monotonic_ns();
  state_->thread = std::thread(&State::run, state_.get());
}

profile::Profile Counter::take() {
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  state.flush();
  const collect::CountSums sums = std::exchange(state.sums, collect::CountSums(state.job));
  const uint64_t end_ns = state.flushed_ns;
  const uint64_t start_ns = std::exchange(state.start_ns, end_ns);
  lock.unlock();
  profile::Profile window = sums.finish(events(), state.name_cgroups(sums.cgroups(), end_ns));
  std::ranges::move(state.problems.take(), std::back_inserter(window.events.front().notes));
  window.start_unix_ns = unix_ns() - (monotonic_ns() - start_ns);
  window.duration_ns = end_ns - start_ns;
  window.scope = state.scope.describe();
  return window;
}

void Counter::on_pile(std::function<void()> callback) {
  const std::lock_guard lock(state_->mutex);
  state_->on_pile = std::move(callback);
}

void Counter::stop() {
  const std::lock_guard lock(state_->mutex);
  state_->flush();
  state_->is_stopped = true;
}

std::vector<profile::EventProfile> Counter::events() const {
  std::vector<profile::EventProfile> all;
  for (const plan::CountJob::Shown& event : state_->job.events) {
    all.push_back(
        {.name = event.name, .unit = event.is_clock ? "nanoseconds" : "count", .is_count = true});
    for (const plan::CountJob::Key& key : state_->job.keys) all.back().keys.emplace_back(key.title);
  }
  all.front().notes = state_->job.notes;
  return all;
}

const metrics::Selection& Counter::metrics() const { return state_->job.metrics; }

uint64_t Counter::kernel_memory_bytes() const {
  const std::lock_guard lock(state_->mutex);
  return state_->tables->bytes();
}

}  // namespace bpfsamp::sampler
