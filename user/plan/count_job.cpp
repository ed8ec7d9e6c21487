#include "plan/count_job.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <functional>

#include <fmt/format.h>

#include "base/perf_open.h"
#include "base/text.h"
#include "events/topdown.h"
#include "sources/source.h"

namespace bpfsamp::plan {
namespace {

using Key = CountJob::Key;
using query::Name;

constexpr Key kCountKeys[] = {{"container", Key::Kind::kCgroup, Name::kContainer},
                              {"pod", Key::Kind::kCgroup, Name::kPod},
                              {"namespace", Key::Kind::kCgroup, Name::kNamespace},
                              {"image", Key::Kind::kCgroup, Name::kImage},
                              {"unit", Key::Kind::kCgroup, Name::kUnit},
                              {"workload", Key::Kind::kCgroup, Name::kWorkload},
                              {"host", Key::Kind::kHost},
                              {"cgroup", Key::Kind::kCgroup, Name::kCgroup},
                              {"process", Key::Kind::kProcess},
                              {"pid", Key::Kind::kPid},
                              {"tid", Key::Kind::kTid},
                              {"comm", Key::Kind::kComm},
                              {"cpu", Key::Kind::kCpu}};
constexpr int kTopdownGroup = INT_MAX;

bool can_count(uint64_t hardware_event) {
  perf_event_attr attr{.type = PERF_TYPE_HARDWARE, .config = hardware_event};
  attr.disabled = attr.exclude_kernel = 1;
  return perf_open(attr, {.pid = 0}).valid();
}

void choose_usual_events(CountJob& job) {
  job.options.events = {"task-clock,context-switches,cpu-migrations,page-faults"};
  if (!can_count(PERF_COUNT_HW_CPU_CYCLES)) {
    job.notes.emplace_back(
        "this machine has no hardware counters, so only the kernel's own are shown");
    return;
  }
  job.options.events.emplace_back("cycles");
  if (can_count(PERF_COUNT_HW_INSTRUCTIONS)) {
    job.options.events.emplace_back("instructions");
    job.options.metrics = {"ipc"};
  }
  if (can_count(PERF_COUNT_HW_BRANCH_INSTRUCTIONS)) job.options.events.emplace_back("branches");
  if (can_count(PERF_COUNT_HW_BRANCH_MISSES)) job.options.events.emplace_back("branch-misses");
}

bool has_role(const events::Event& event, events::TopdownRole role) {
  return std::ranges::count(event.counters, role, events::topdown_role) > 0;
}

bool is_same_counter(const events::Event& one, const events::Event& other) {
  return one.group == other.group && one.uprobe_path == other.uprobe_path &&
         std::ranges::equal(one.counters, other.counters, [](const auto& a, const auto& b) {
           return std::memcmp(&a.attr, &b.attr, sizeof a.attr) == 0;
         });
}

size_t add_counter(CountJob& job, events::Event event) {
  const auto known = std::ranges::find_if(job.counters, std::bind_front(is_same_counter, event));
  if (known != job.counters.end()) return known - job.counters.begin();
  job.counters.push_back(std::move(event));
  return job.counters.size() - 1;
}

events::Event slots_for(events::Event fraction) {
  std::erase_if(fraction.counters, [](const events::Counter& counter) {
    return topdown_role(counter) != events::TopdownRole::kFraction;
  });
  for (events::Counter& counter : fraction.counters) counter.attr.config = events::kSlotsConfig;
  fraction.name = "slots";
  return fraction;
}

Status add_event(CountJob& job, events::Event event) {
  if (std::ranges::count(job.events, event.name, &CountJob::Shown::name) > 0)
    return mistake(fmt::format("the event '{}' is given twice", event.name), "give it once");
  for (events::Counter& counter : event.counters) {
    if (counter.driver == events::Counter::Driver::kIbs || counter.supplies.waits ||
        counter.supplies.syscall || (counter.supplies.memory && counter.attr.precise_ip > 0))
      return mistake(fmt::format("the event '{}' can be sampled, but not counted", event.name),
                     "use `bpfsamp run`");
    counter.attr.precise_ip = 0;
    const bool is_on_core = counter.pmu.starts_with("cpu") || counter.pmu.starts_with("arm") ||
                            counter.pmu.starts_with("apple");
    if (is_on_core && !counter.chooses_guests) counter.attr.exclude_guest = 1;  // As for samples.
  }
  const bool is_fraction = has_role(event, events::TopdownRole::kFraction);
  if (is_fraction || has_role(event, events::TopdownRole::kSlots)) event.group = kTopdownGroup;
  if (is_fraction) add_counter(job, slots_for(event));
  job.events.push_back({event.name, 0, sources::is_clock_counter(event.counters.front().attr)});
  job.events.back().counter = add_counter(job, std::move(event));
  if (job.counters.size() <= MAX_COUNTERS) return {};
  return mistake(fmt::format("more than the limit of {} events would be counted", +MAX_COUNTERS),
                 "ask for fewer events or metrics");
}

}  // namespace

Result<std::vector<Key>> CountJob::keys_of(const query::Request& query) {
  if (!query.filter.empty() || !query.hist.empty() || !query.weight.empty())
    return mistake("counts have no samples for --filter, --hist or --weight to look at",
                   "count in a query of its own");
  std::vector<Key> keys;
  for (const std::string& list : query.by) {
    for (const std::string_view typed : split(list, ',')) {
      const Key* key = std::ranges::find(kCountKeys, lower_case(typed), &Key::title);
      if (key == std::end(kCountKeys)) {
        std::vector<std::string_view> titles;
        std::ranges::transform(kCountKeys, std::back_inserter(titles), &Key::title);
        return mistake(fmt::format("counts cannot be split by '{:.200}'", typed),
                       fmt::format("use {}; other keys need samples, as in `bpfsamp run`",
                                   fmt::join(titles, ", ")));
      }
      if (std::ranges::count(keys, key->title, &Key::title) == 0) keys.push_back(*key);
    }
  }
  return keys;
}

Result<CountJob> CountJob::make(const Options& options) {
  CountJob job{.options = options};
  job.keys = TRY(keys_of(options.query));
  if (job.has(Key::Kind::kProcess) && job.has(Key::Kind::kComm))
    return mistake("'process' has a name already", "use --by pid,comm for the names of threads");
  job.options.machine.only_counts = true;
  if (options.events.empty() && options.metrics.empty()) choose_usual_events(job);
  const Scope& scope = options.scope;
  const bool is_everything = scope.held_command == 0 && scope.pids.empty() &&
                             scope.cgroup.empty() && scope.selectors.empty() && scope.cpus.empty();
  job.metrics = TRY(metrics::Selection::of(job.options.metrics, job.options.machine,
                                           is_everything && job.keys.empty()));
  job.notes.insert(job.notes.end(), job.metrics.notes.begin(), job.metrics.notes.end());
  std::vector<std::string> specs = TRY(job.metrics.with_events(job.options.events));
  if (specs.empty()) specs = {"task-clock"};  // The metrics are constants, but need a row.
  for (events::Event& event : TRY(events::resolve(specs, job.options.machine)))
    TRY(add_event(job, std::move(event)));
  return job;
}

bool CountJob::has(Key::Kind kind) const { return std::ranges::count(keys, kind, &Key::kind) > 0; }

count_settings CountJob::settings() const {
  return {.counters = static_cast<uint32_t>(counters.size()),
          .by_idle = std::ranges::any_of(events, &Shown::is_clock),
          .by_cgroup = names_cgroups(),
          .by_pid = has(Key::Kind::kPid) || has(Key::Kind::kProcess),
          .by_tid = has(Key::Kind::kTid),
          .by_comm = has(Key::Kind::kComm),
          .by_process_name = has(Key::Kind::kProcess)};
}

}  // namespace bpfsamp::plan
