#include "sampler/sampler.h"

#include <malloc.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <future>
#include <set>

#include <fmt/core.h>

#include "base/files.h"
#include "base/time.h"
#include "collect/drain.h"
#include "profile/sum.h"
#include "profile/time_axis.h"
#include "symbols/symbolize.h"

namespace bpfsamp::sampler {
namespace {

constexpr int kAttachAttempts = 5;
constexpr size_t kMaxUnnamedBytes = 128 * kMiB;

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

// The machine's first counter on a task or a cgroup waits for an RCU grace period, some 20 ms. This
// one does that waiting while the programs load.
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
                              .notes = sampling.notes,
                              .weight = sampling.weight};
  event.vector_source = sampling.vectors.source_name();
  for (const query::Column& column : plan.columns) event.keys.push_back(column.title);
  if (plan.hist) {
    event.hist = plan.hist->title;
    event.hist_is_float = plan.hist->type == query::NumberType::kFloat;
    if (plan.hist->is_time) event.hist_unit = profile::kNanoseconds;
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
  std::shared_ptr<collect::Resolver> resolver;
  Details details;
  // These two belong to the resolver's thread.
  std::shared_ptr<containers::Directory> cgroups;
  host::RecordRings::Handle watching;
  std::optional<kernel::QueryMaps> maps;
  std::vector<std::unique_ptr<kernel::Program>> programs;
  std::optional<kernel::Counters> counters;
  std::unique_ptr<collect::Drain> drain;
  std::vector<profile::RawProfile> unnamed;  // Windows that wait for the end.
  std::atomic<bool> is_stopped = false;

  ~State() {
    unnamed.clear();
    drain.reset();
    resolver->call([this] {
      cgroups.reset();
      watching.reset();
    });
  }

  Status find_cgroups() {
    if (!job.names_cgroups()) return {};
    return resolver->call([this]() -> Status {
      cgroups = TRY(resolver->host().cgroups(job.options.host_root, job.options.query.host));
      return job.options.continuous ? Status{} : cgroups->require_match(scope.wanted().selectors);
    });
  }

  Result<int> open_rule_tables() {
    if (!job.plan.has(query::Column::Kind::kStack)) return -1;
    kernel::RuleTables& rules = resolver->code().rules();
    const int fd = TRY(resolver->call([&rules] { return rules.open(); }));
    // While the verifier works.
    resolver->post([&rules, &host = resolver->host()] {
      std::ignore = rules.reserve();  // The first miss tries again.
      host.tables().start_early();
      host.names().start_early();
    });
    return fd;
  }

  Status load_programs() {
    const bool with_members = std::ranges::any_of(
        job.samplings,
        [this](const sources::Sampling& each) { return scope.checks_members(each); });
    programs.clear();
    const int rules_fd = TRY(open_rule_tables());
    maps = TRY(kernel::QueryMaps::create(job, with_members));
    if (with_members) maps->state().held_command = scope.wanted().held_command;
    const kernel::Program::Parts parts{
        job, scope, *maps, resolver->code().fd(), rules_fd, resolver->code().seed()};
    std::vector<int> fds;
    for (size_t event = 0; event < job.samplings.size(); ++event) {
      programs.push_back(TRY(kernel::Program::load(parts, event)));
      fds.push_back(programs.back()->fd());
      if (const auto& later = programs.back()->script_program())
        resolver->post([&scripts = resolver->scripts(), later] { scripts.defer(later); });
    }
    if (with_members) maps->members.add(scope);
    counters.emplace(job, scope, std::move(fds));
    malloc_trim(0);  // libbpf has read and dropped the kernel's type information.
    return {};
  }

  Status watch_mappings(const std::vector<pid_t>& threads) {
    host::Watch watch{.threads = threads,
                      .from_exec = scope.from_exec(),
                      .cgroup_fd = scope.counter_cgroup(),
                      .data_mappings = job.plan.has(query::Column::Kind::kDataSym),
                      .eager = !job.options.continuous && scope.wanted().selectors.empty()};
    if (scope.is_of_processes() && !scope.follows_threads()) {
      // The command becomes a member only after the records of its exec.
      watch.is_member = [this](pid_t pid) {
        return pid == scope.wanted().held_command || maps->members.contains(pid);
      };
    }
    if (job.has_script_frames()) resolver->scripts().expect_scripts();
    watching = TRY(resolver->host().tracker().rings().watch(watch));
    return {};
  }

  Status open_events(const std::vector<pid_t>& threads) {
    if (job.names_addresses()) TRY(resolver->call([&] { return watch_mappings(threads); }));
    return counters->open(threads);
  }

  // While the processes are sure to be alive.
  void open_files() const {
    if (!watching || scope.wanted().pids.empty()) return;
    resolver->call([this] {
      for (const pid_t pid : scope.list_processes()) {
        for (const binary::CodeMapping& mapping :
             resolver->host().tracker().all_code(pid, monotonic_ns())) {
          resolver->scripts().prepare(pid, mapping);
        }
      }
    });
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
    return open_events({});
  }

  [[nodiscard]] profile::Profile symbolize(const profile::RawProfile& raw,
                                           std::vector<profile::EventProfile> events) const {
    host::Host& host = resolver->host();
    host.names().flush();
    helper::HelperNames files(
        host.names(), job.wants_source_lines() ? symbols::Detail::kFull : symbols::Detail::kCheap);
    profile::Profile profile = symbols::symbolize(
        raw, job.plan, std::move(events), {files, host.kernel_names()}, job.options.max_keys);
    const uint64_t shift_ns = unix_ns() - monotonic_ns();
    profile.start_unix_ns = raw.slice.start_ns + shift_ns;
    profile.duration_ns = raw.slice.end_ns - raw.slice.start_ns;
    profile.scope = scope.describe();
    profile.runs = 0;
    profile.is_of_processes = scope.is_of_processes();
    if (raw.slice_ns != 0)
      set_time_axis(profile, profile::slice_length_for(profile.duration_ns, raw.slice_ns),
                    shift_ns);
    return profile;
  }

  // Some runtimes write their perf map only as they exit.
  [[nodiscard]] bool should_wait(const profile::RawProfile& raw,
                                 const profile::Profile& named) const {
    const auto is_nameless = [&named](profile::StringId id) {
      return named.strings[id] == binary::kGeneratedCode;
    };
    const auto has_nameless_key = [&](const profile::EventProfile& event) {
      return std::ranges::any_of(event.rows, [&](const profile::Row& row) {
        return std::ranges::any_of(row.key, is_nameless);
      });
    };
    size_t bytes = raw.bytes();
    for (const profile::RawProfile& waiting : unnamed) bytes += waiting.bytes();
    return job.options.names_may_wait && bytes <= kMaxUnnamedBytes &&
           (std::ranges::any_of(named.frames, is_nameless, &profile::Frame::function) ||
            std::ranges::any_of(named.events, has_nameless_key));
  }

  // With all that has waited, if it is the last.
  profile::Profile name_or_defer(profile::RawProfile raw, bool is_last,
                                 const std::vector<profile::EventProfile>& events) {
    raw.keeps_instructions = details.instructions;
    if (details.threads) raw.thread_word = job.plan.columns.end()[-2].word;
    profile::Profile window = symbolize(raw, events);
    if (!is_last && should_wait(raw, window)) {
      unnamed.push_back(std::move(raw));
      return symbolize(
          {.slice = unnamed.back().slice, .events = std::vector<profile::RawEvent>(events.size())},
          events);
    }
    profile::Sum sum(job.options.max_keys);
    sum.add(std::move(window));
    for (; is_last && !unnamed.empty(); unnamed.pop_back())
      sum.add(symbolize(unnamed.back(), events));
    return std::move(sum).finish();
  }

  // Only its stack tells if a precise sample has skidded, and only stacks fetch debug files, whose
  // names a key must have too.
  [[nodiscard]] bool keeps_totals() const {
    return details.totals && job.plan.has(query::Column::Kind::kStack) && !job.plan.hist &&
           std::ranges::none_of(job.plan.columns, &query::Column::holds_code_address) &&
           std::ranges::none_of(job.samplings,
                                [](const auto& each) { return each.fixed.precise != 0; });
  }

  // A breakpoint is either in chosen processes or in all, and the kernel cannot hand it down.
  [[nodiscard]] bool has_unprobed_children() const {
    return std::ranges::any_of(job.samplings,
                               std::bind_front(&plan::ScopePlan::probes_each_process, &scope)) &&
           maps->members.count() >
               std::set(scope.wanted().pids.begin(), scope.wanted().pids.end()).size();
  }

  std::vector<std::string> notes_since_start() {
    std::vector<std::string> notes = drain->take_problems();
    if (has_unprobed_children()) {
      notes.emplace_back(
          "the processes of -p have started others, which have no probe; --children "
          "sets it in every process that runs the file");
    }
    notes.insert(notes.end(), job.metrics.notes.begin(), job.metrics.notes.end());
    if (maps->preemptors && !maps->preemptors->has_real_time_priority()) {
      notes.emplace_back(
          "without real-time priority (CAP_SYS_NICE), more captures of vector registers are lost");
    }
    for (std::string& warning : resolver->host().take_warnings())
      notes.push_back(std::move(warning));
    if (job.options.continuous && !scope.wanted().pids.empty() && scope.list_threads().empty())
      notes.emplace_back("the processes of -p have ended, so there is nothing more to sample");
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
  return start(options, {});
}

Result<std::unique_ptr<Sampler>> Sampler::start(plan::Options options, const Details& details) {
  if (details.threads) options.query.by.emplace_back("pid,tid");
  std::unique_ptr<Sampler> sampler = TRY(prepare(options, nullptr, details));
  sampler->begin(nullptr);
  return sampler;
}

Result<std::unique_ptr<Sampler>> Sampler::prepare(const plan::Options& options,
                                                  const Shared& shared, bool with_totals) {
  constexpr uint64_t kServedSliceNs = 1'000'000'000;
  return prepare(options, &shared, {.slice_ns = kServedSliceNs, .totals = with_totals});
}

Result<std::unique_ptr<Sampler>> Sampler::prepare(const plan::Options& options,
                                                  const Shared* shared, const Details& details) {
  plan::Job job = TRY(plan::Job::make(options));
  plan::ScopePlan scope = TRY(plan::ScopePlan::of(options.scope, job.samplings));
  std::unique_ptr<helper::Spawner> spawner =
      shared != nullptr ? nullptr : TRY(helper::Spawner::start());
  // That takes longer than all else before the verifier.
  const std::future<void> types =
      std::async(std::launch::async | std::launch::deferred,
                 kernel::SamplingObject::read_kernel_types, job.samplings.front().object);
  auto resolver =
      shared != nullptr ? shared->resolver() : TRY(collect::Resolver::start(std::move(spawner)));
  std::unique_ptr<State> state(
      new State{std::move(job), std::move(scope), std::move(resolver), details});
  TRY(state->find_cgroups());
  const bool is_on_cpus = !state->scope.follows_threads() && state->scope.counter_cgroup() < 0;
  const std::future<Fd> first_counter = is_on_cpus ? std::future<Fd>() : open_first_counter();
  TRY(require_spare_descriptors());  // libbpf does not always say that they are what it lacks.
  TRY(state->load_programs());
  TRY(state->attach());
  state->open_files();
  state->drain =
      TRY(collect::Drain::start({state->job, *state->maps, state->programs, *state->counters,
                                 *state->resolver, state->watching.get(), state->cgroups,
                                 collect::SliceClock(details.slice_ns, !options.continuous)}));
  TRY(require_spare_descriptors());
  return std::unique_ptr<Sampler>(new Sampler(std::move(state)));
}

void Sampler::begin(Recorder* earlier) {
  const auto* sampler = dynamic_cast<Sampler*>(earlier);
  state_->drain->begin(sampler != nullptr ? sampler->state_->drain.get() : nullptr);
}

void Sampler::on_pile(std::function<void()> callback) {
  state_->drain->on_pile(std::move(callback));
}

void Sampler::stop() {
  state_->drain->stop();
  state_->is_stopped = true;
}

std::vector<profile::EventProfile> Sampler::events() const {
  std::vector<profile::EventProfile> events;
  for (const sources::Sampling& sampling : state_->job.samplings)
    events.push_back(describe(sampling, state_->job));
  if (state_->details.threads) {
    for (profile::EventProfile& event : events) event.keys.resize(event.keys.size() - 2);
  }
  return events;
}

profile::Parts<profile::Profile> Sampler::take_parts(bool with_whole) {
  State& state = *state_;
  const bool is_last = state.is_stopped;
  const bool with_totals = state.keeps_totals();
  auto [whole, totals] = state.drain->collect({with_whole || !with_totals, with_totals});
  profile::Parts<profile::Profile> named;
  if (totals) named.totals = state.symbolize(*totals, events());
  if (whole) named.whole = state.name_or_defer(std::move(*whole), is_last, events());
  std::ranges::move(state.notes_since_start(),
                    std::back_inserter((whole ? named.whole : named.totals)->events.front().notes));
  return named;
}

const metrics::Selection& Sampler::metrics() const { return state_->job.metrics; }

Sampler::Progress Sampler::progress() const {
  const collect::Drain::Progress progress = state_->drain->progress();
  return {progress.seen, progress.lost};
}

uint64_t Sampler::kernel_memory_bytes() const { return state_->drain->kernel_bytes(); }

}  // namespace bpfsamp::sampler
