#include "plan/job.h"

#include <algorithm>
#include <cstddef>

#include <fmt/core.h>

#include "base/files.h"
#include "base/kernel_features.h"
#include "base/perf_open.h"
#include "base/random.h"
#include "base/text.h"
#include "bpfsamp/records.h"

namespace bpfsamp::plan {
namespace {

constexpr size_t kMaxEvents = 64;

uint64_t kernel_setting(const std::string& name, uint64_t its_default) {
  return parse_number(read_value("/proc/sys/kernel/" + name).value_or("")).value_or(its_default);
}

bool can_sample_cycles() {
  perf_event_attr attr{.type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_CPU_CYCLES};
  attr.sample_period = 1'000'000;
  attr.disabled = attr.exclude_kernel = 1;
  return perf_open(attr, {.pid = 0}).valid();
}

}  // namespace

uint64_t kernel_max_rate() { return kernel_setting("perf_event_max_sample_rate", 100'000); }

Result<Job> Job::make(const Options& options) {
  Job job{.options = options, .max_rate = kernel_max_rate()};
  job.metrics = TRY(metrics::Selection::of(options.metrics, options.machine, false));
  job.options.events = TRY(job.metrics.with_events(options.events));
  // Unlike hosts are added up in one store and one dashboard, so all count in the same unit.
  if (job.options.events.empty() && options.continuous) job.options.events = {"cpu-clock"};
  const bool falls_back = job.options.events.empty() && !can_sample_cycles();
  if (job.options.events.empty()) job.options.events = {falls_back ? "cpu-clock" : "cycles"};
  std::vector<events::Event> events = TRY(events::resolve(job.options.events, options.machine));
  if (events.size() > kMaxEvents) {
    return mistake(
        fmt::format("{} events are more than the limit of {}", events.size(), kMaxEvents));
  }
  // Addresses would make endless series.
  job.options.query.explains_sharing = !options.continuous;
  job.options.query.event_fields = sources::event_fields(events);
  job.plan = TRY(query::compile(job.options.query));
  const sources::Request request{job.plan,       options.machine,    options.frequency,
                                 options.period, options.continuous, job.max_rate};
  for (events::Event& event : events) {
    if (std::any_of(
            job.samplings.begin(), job.samplings.end(),
            [&](const sources::Sampling& earlier) { return earlier.event.name == event.name; })) {
      return mistake(fmt::format("the event '{}' is given twice", event.name), "give it once");
    }
    job.samplings.push_back(TRY(sources::plan_sampling(std::move(event), request)));
  }
  if (falls_back) {
    job.samplings.front().notes.emplace_back(
        "this machine cannot sample cycles, so cpu-clock is used");
  }
  job.max_kernel_frames = std::min<uint64_t>(
      kernel_setting("perf_event_max_stack", PERF_MAX_STACK_DEPTH), MAX_KERNEL_FRAMES);
  job.may_read_user = !user_reads_can_hang_here();
  job.cpus = TRY(present_cpus());
  job.cpu_limit = TRY(possible_cpus()).back() + 1;
  job.seed = random_seed();
  return job;
}

bool Job::names_cgroups() const {
  return !options.scope.selectors.empty() ||
         (sources::NeededInputs(plan).all() & INPUT_BIT(INPUT_CGROUP)) != 0;
}

bool Job::names_addresses() const {
  return (sources::NeededInputs(plan).all() & INPUT_BIT(INPUT_CODE)) != 0 ||
         plan.has(query::Column::Kind::kStack) || plan.has(query::Column::Kind::kDataSym);
}

bool Job::has_script_frames() const {
  using Kind = query::Column::Kind;
  return !options.only_native && may_read_user &&
         (plan.has(Kind::kStack) || plan.has(Kind::kSym) || plan.has(Kind::kSrcline) ||
          std::ranges::count(plan.code_tests, query::Name::kSym, &query::NameTest::name) > 0);
}

bool Job::forces_switches() const {
  return std::any_of(samplings.begin(), samplings.end(),
                     [](const sources::Sampling& each) { return each.vectors.forces_switch(); });
}

std::vector<uint16_t> Job::operands() const {
  if (!plan.tests_names()) return {};
  std::vector<uint16_t> words{offsetof(query_frame, missing) / 8};
  const auto add = [&words](size_t offset, uint64_t mask) {
    for (int bit = 0; bit < 64; ++bit) {
      if ((mask >> bit & 1) != 0) words.push_back(offset / 8 + bit);
    }
  };
  add(offsetof(query_frame, inputs),
      sources::NeededInputs(plan).all() & (INPUT_BIT(INPUT_COMM_VERDICT) - 1));
  add(offsetof(query_frame, registers), plan.registers);
  for (size_t i = 0; i < plan.vector_words.size(); ++i)
    add(offsetof(query_frame, vectors) + i * 8, 1);
  for (size_t i = 0; i < plan.texts.size(); ++i)
    add(offsetof(query_frame, texts) + (i * TEXT_WORDS * 8), (1ULL << plan.texts[i].words()) - 1);
  return words;
}

}  // namespace bpfsamp::plan
