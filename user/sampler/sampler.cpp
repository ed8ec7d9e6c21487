#include "sampler/sampler.h"

#include <malloc.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <algorithm>
#include <future>

#include <fmt/core.h>

#include "base/files.h"
#include "base/time.h"
#include "collect/drain.h"
#include "sampler/namer.h"

namespace bpfsamp::sampler {
namespace {

constexpr size_t kTakeAboveBytes = 4 * kMiB;
constexpr int kAttachAttempts = 5;

// Counters take a descriptor for each event and each CPU or thread.
void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Without this, sampling would start and then fail to open the files that have the names.
Status require_spare_descriptors() {
  constexpr int kSpare = 32;
  std::vector<Fd> spare;
  while (spare.size() < kSpare) {
    if (!spare.emplace_back(eventfd(0, EFD_CLOEXEC)).valid()) {
      return system_failure("no descriptors are left for the profiled files");
    }
  }
  return {};
}

// The machine's first counter on a task waits for an RCU grace period, some 20 ms. This one does
// that waiting while the programs load.
std::future<Fd> open_first_counter() {
  return std::async(std::launch::async | std::launch::deferred, [pid = getpid()] {
    perf_event_attr attr{.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY};
    attr.disabled = 1;
    return perf_open(attr, {.pid = pid});
  });
}

profile::EventProfile describe(const sources::Sampling& sampling, const plan::Job& job) {
  const query::Plan& plan = job.plan;
  profile::EventProfile event{.name = sampling.event.name,
                              .unit = sampling.unit,
                              .frequency = sampling.frequency,
                              .period = sampling.period,
                              .notes = sampling.notes};
  event.vector_source = sampling.vectors.source_name();
  for (const query::Column& column : plan.columns) event.keys.push_back(column.title);
  if (plan.hist) {
    event.hist = plan.hist->title;
    event.hist_is_float = plan.hist->type == query::NumberType::kFloat;
  }
  if (plan.has(query::Column::Kind::kStack) && !job.may_read_user) {
    event.notes.emplace_back(
        "user stacks are cut to one frame, because reading them can hang this kernel; "
        "Linux 6.1.36, 6.3.10 and 6.4 have the fix");
  }
  return event;
}

}  // namespace

// In the order of their making. Each part may refer to those above it.
struct Sampler::State {
  plan::Job job;
  plan::ScopePlan scope;
  symbols::Symbolizer symbolizer;
  std::unique_ptr<containers::Directory> cgroups;
  std::optional<kernel::SharedMaps> maps;
  std::vector<kernel::Program> programs;
  std::unique_ptr<host::Tracker> tracker;
  std::optional<kernel::Counters> counters;
  std::unique_ptr<collect::Drain> drain;

  uint64_t window_start_ns = 0;
  std::optional<uint64_t> stop_ns;

  State(plan::Job its_job, plan::ScopePlan its_scope)
      : job(std::move(its_job)),
        scope(std::move(its_scope)),
        symbolizer(job.options.all_source_lines || job.plan.has(query::Column::Kind::kSrcline)
                       ? symbols::Symbolizer::Detail::kFull
                       : symbols::Symbolizer::Detail::kCheap) {}

  Status find_cgroups() {
    if (!job.names_cgroups()) return {};
    cgroups = TRY(containers::Directory::create(job.options.host_root));
    return job.options.continuous ? Status{} : cgroups->require_match(scope.wanted().selectors);
  }

  Status load_programs() {
    const bool with_members =
        std::any_of(job.samplings.begin(), job.samplings.end(),
                    [this](const sources::Sampling& each) { return scope.checks_members(each); });
    programs.clear();
    maps = TRY(kernel::SharedMaps::create(job, with_members));
    if (with_members) {
      maps->cache().held_command = scope.wanted().held_command;
      for (const pid_t pid : scope.wanted().pids) maps->add_member(pid);
    }
    std::vector<int> fds;
    for (size_t event = 0; event < job.samplings.size(); ++event) {
      programs.push_back(TRY(kernel::Program::load(job, event, scope, *maps)));
      fds.push_back(programs.back().fd());
    }
    counters.emplace(job, scope, std::move(fds));
    malloc_trim(0);  // libbpf has read and dropped the kernel's type information.
    return {};
  }

  Status open_events(const std::vector<pid_t>& threads) {
    if (job.names_addresses()) {
      tracker = TRY(host::Tracker::create(
          {.threads = threads,
           .from_exec = scope.from_exec(),
           .cgroup_fd = scope.counter_cgroup(),
           .data_mappings = job.plan.has(query::Column::Kind::kDataSym),
           .on_kernel_symbol =
               [this](uint64_t address, uint32_t size, std::string name) {
                 symbolizer.add_kernel_symbol(address, size, std::move(name));
               },
           .eager = !job.options.continuous && scope.wanted().selectors.empty() &&
                    (scope.follows_threads() || scope.wanted().pids.empty())}));
    }
    TRY(counters->open(threads));
    // Their files are opened now, while they are sure to be alive.
    for (const pid_t pid : scope.wanted().pids) {
      if (tracker) std::ignore = tracker->space_at(pid, monotonic_ns());
    }
    return {};
  }

  // A thread that starts while counters are being opened may or may not have inherited one.
  // So this tries until none did, and else counts on every CPU and lets BPF choose.
  Status attach() {
    for (int attempt = 0; scope.follows_threads() && attempt < kAttachAttempts; ++attempt) {
      const std::vector<pid_t> before = scope.list_threads();
      if (before.empty()) return failure("the process ended before sampling could begin");
      TRY(open_events(before));
      const std::vector<pid_t> after = scope.list_threads();
      if (std::includes(before.begin(), before.end(), after.begin(), after.end())) return {};
    }
    if (scope.follows_threads()) {
      scope.use_cpu_counters();
      TRY(load_programs());
    }
    return open_events(scope.from_exec() ? scope.list_threads() : std::vector<pid_t>{});
  }

  std::vector<std::string> notes_since_start() {
    std::vector<std::string> notes = drain->take_problems();
    if (maps->preemptors && !maps->preemptors->has_real_time_priority()) {
      notes.emplace_back(
          "without real-time priority (CAP_SYS_NICE), more captures of vector registers are lost");
    }
    for (std::string& warning : symbolizer.take_warnings()) notes.push_back(std::move(warning));
    if (const uint64_t rate = plan::kernel_max_rate(); rate < job.max_rate) {
      notes.push_back(fmt::format(
          "the kernel lowered kernel.perf_event_max_sample_rate from {} to {} Hz while sampling",
          std::exchange(job.max_rate, rate), rate));
    }
    return notes;
  }
};

Sampler::Sampler(std::unique_ptr<State> state) : state_(std::move(state)) {}

Sampler::~Sampler() = default;

Status Sampler::check(const plan::Options& options) {
  TRY(plan::Job::make(options));
  return {};
}

Result<std::unique_ptr<Sampler>> Sampler::start(const plan::Options& options) {
  raise_descriptor_limit();
  plan::Job job = TRY(plan::Job::make(options));
  plan::ScopePlan scope = TRY(plan::ScopePlan::of(options.scope, job.samplings));
  auto state = std::make_unique<State>(std::move(job), std::move(scope));
  TRY(state->find_cgroups());
  const std::future<Fd> first_counter = open_first_counter();
  TRY(state->load_programs());
  TRY(state->attach());
  state->window_start_ns = monotonic_ns();
  state->drain =
      TRY(collect::Drain::start({state->job, *state->maps, state->programs, *state->counters,
                                 state->tracker.get(), state->cgroups.get(), state->symbolizer}));
  TRY(require_spare_descriptors());
  return std::unique_ptr<Sampler>(new Sampler(std::move(state)));
}

void Sampler::stop() {
  if (!state_->stop_ns) state_->stop_ns = monotonic_ns();
  state_->drain->stop();
}

profile::Profile Sampler::take() {
  State& state = *state_;
  const uint64_t end_ns = state.stop_ns.value_or(monotonic_ns());
  const uint64_t start_ns = std::exchange(state.window_start_ns, end_ns);
  std::vector<profile::EventProfile> events;
  for (const sources::Sampling& sampling : state.job.samplings) {
    events.push_back(describe(sampling, state.job));
  }
  profile::Profile profile =
      name_batch(state.drain->collect(), std::move(events), state.job, state.symbolizer);
  for (std::string& note : state.notes_since_start()) {
    profile.events.front().notes.push_back(std::move(note));
  }
  profile.start_unix_ns = unix_ns() - (monotonic_ns() - start_ns);
  profile.duration_ns = end_ns - start_ns;
  profile.scope = state.scope.describe();
  return profile;
}

Sampler::Progress Sampler::progress() const {
  Progress progress{.wants_take = state_->drain->pending_bytes() > kTakeAboveBytes};
  for (const kernel::Program& program : state_->programs) {
    const scratch_counts counts = collect::kernel_counts(program);
    progress.seen += counts.seen;
    for (const uint64_t lost : counts.lost) progress.lost += lost;
  }
  return progress;
}

uint64_t Sampler::kernel_memory_bytes() const {
  uint64_t bytes = state_->maps->bytes();
  for (const kernel::Program& program : state_->programs) bytes += program.bytes();
  return bytes;
}

}  // namespace bpfsamp::sampler
