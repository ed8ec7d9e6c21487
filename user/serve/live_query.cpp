#include "serve/live_query.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/log.h"
#include "base/time.h"
#include "host/containers/hierarchy.h"
#include "metrics/evaluate.h"
#include "plan/count_job.h"
#include "plan/job.h"
#include "profile/reshape.h"
#include "sampler/counter.h"
#include "sampler/sampler.h"

namespace bpfsamp::serve {
namespace {

constexpr size_t kNotesRemembered = 256;
constexpr std::chrono::seconds kLongestWindow{60};
constexpr uint64_t kShortestRefreshNs = 100'000'000;

// 0 if there is nothing at the path.
uint64_t inode_of(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

Result<std::vector<std::string>> operator_keys(const QuerySettings& settings) {
  std::vector<std::string> keys;
  if (settings.only_counts) {
    for (const plan::CountJob::Key& key : TRY(plan::CountJob::keys_of(settings.options.query)))
      keys.emplace_back(key.title);
    return keys;
  }
  const plan::Job job = TRY(plan::Job::make(settings.options));
  for (const query::Column& column : job.plan.columns) keys.push_back(column.title);
  return keys;
}

// A stack at every switch or system call costs too much to take unasked.
Result<plan::Options> with_profile_keys(plan::Options options, const std::vector<std::string>& keys,
                                        bool names_containers) {
  std::vector<std::string_view> needed = {profile::kHostKey, "comm", profile::kStackKey};
  if (names_containers)
    needed.insert(needed.begin(), profile::kContainerKeys.begin(), profile::kContainerKeys.end());
  for (const std::string_view key : needed) {
    if (std::ranges::count(keys, key) == 0) options.query.by.emplace_back(key);
  }
  const plan::Job job = TRY(plan::Job::make(options));
  if (std::ranges::any_of(job.samplings, &sources::Sampling::is_incessant) &&
      std::ranges::count(keys, profile::kStackKey) == 0)
    options.query.by.pop_back();
  return options;
}

}  // namespace

LiveQuery::LiveQuery(QuerySettings settings, std::vector<std::string> keys,
                     const sampler::Shared& shared, Observer observer)
    : settings_(std::move(settings)),
      keys_(std::move(keys)),
      shared_(shared),
      observer_(std::move(observer)),
      series_(settings_.name, keys_, 0),
      recent_(settings_.options.max_keys) {}

Status LiveQuery::check(const QuerySettings& settings) {
  if (settings.only_counts) return sampler::Counter::check(settings.options);
  const std::vector<std::string> keys = TRY(operator_keys(settings));
  return sampler::Sampler::check(TRY(with_profile_keys(settings.options, keys, true)));
}

Result<std::unique_ptr<LiveQuery>> LiveQuery::prepare(const QuerySettings& settings,
                                                      const sampler::Shared& shared,
                                                      Observer observer) {
  std::vector<std::string> keys = TRY(operator_keys(settings));
  std::unique_ptr<LiveQuery> query(
      new LiveQuery(settings, std::move(keys), shared, std::move(observer)));
  // If the operator's own query names containers, the sampler refuses instead.
  const Status layout = check_cgroup_layout();
  query->names_containers_ = layout.has_value();
  query->recorder_ = TRY(query->prepare_recorder());
  for (const profile::EventProfile& event : query->recorder_->events())
    query->events_.push_back(event.name);
  if (!layout && !settings.only_counts)
    log::warning("profiles have no container labels: " + layout.error().cause);
  return query;
}

Result<std::unique_ptr<sampler::Recorder>> LiveQuery::prepare_recorder() {
  const std::string& scope = settings_.options.scope.cgroup;
  std::string path;
  if (!scope.empty()) {
    const containers::OpenCgroup cgroup = TRY(containers::open_cgroup(scope));
    path = cgroup.path;
  }
  const uint64_t id = inode_of(path);
  std::unique_ptr<sampler::Recorder> recorder;
  if (settings_.only_counts) {
    recorder = TRY(sampler::Counter::prepare(settings_.options, &shared_));
  } else {
    const plan::Options options =
        TRY(with_profile_keys(settings_.options, keys_, names_containers_));
    recorder = TRY(sampler::Sampler::prepare(options, shared_,
                                             std::ranges::count(keys_, profile::kStackKey) == 0));
  }
  cgroup_path_ = std::move(path);
  cgroup_id_ = id;
  return recorder;
}

void LiveQuery::begin(LiveQuery* earlier) {
  recorder_->begin(earlier != nullptr ? earlier->recorder_.get() : nullptr);
  if (earlier != nullptr) {
    earlier->finish();
    delivered_ = earlier->delivered_;
    if (has_form_of(*earlier)) {
      series_ = std::move(earlier->series_);
      recent_ = std::move(earlier->recent_);
    }
  }
  start_windows();
}

bool LiveQuery::has_form_of(const LiveQuery& other) const {
  return keys_ == other.keys_ && events_ == other.events_ &&
         settings_.options.query.hist == other.settings_.options.query.hist &&
         settings_.options.query.weight == other.settings_.options.query.weight;
}

void LiveQuery::start_windows() {
  delivered_end_ns_ = monotonic_ns();
  windows_.emplace(*recorder_, kLongestWindow, std::bind_front(&LiveQuery::add, this),
                   delivered_ + 1);
}

void LiveQuery::follow_cgroup() {
  if (const uint64_t id = inode_of(cgroup_path_); id == 0 || id == cgroup_id_) return;
  Result<std::unique_ptr<sampler::Recorder>> next = prepare_recorder();
  log_once(next ? "following the new cgroup at " + cgroup_path_ : next.error().cause);
  if (!next) return;
  (*next)->begin(nullptr);
  finish();
  windows_.reset();
  recorder_ = std::move(*next);
  start_windows();
}

uint64_t LiveQuery::refresh(bool with_stacks) {
  auto& [number, time_ns] = with_stacks ? refreshed_stacks_ : refreshed_totals_;
  if (const uint64_t now = monotonic_ns(); now - time_ns > kShortestRefreshNs) {
    time_ns = now;
    number = with_stacks ? windows_->end_window() : windows_->end_totals();
  }
  return number;
}

uint64_t LiveQuery::end_window_after(uint64_t length_ns) {
  if (!has_delivered(ended_for_length_)) return UINT64_MAX;
  if (monotonic_ns() < delivered_end_ns_ + length_ns) return delivered_end_ns_ + length_ns;
  ended_for_length_ = windows_->end_window();
  return UINT64_MAX;
}

void LiveQuery::add(const Window& window) {
  delivered_ = window.number;
  const profile::Profile& totals = window.totals ? *window.totals : window.profile;
  for (const profile::EventProfile& event : (window.is_whole ? window.profile : totals).events) {
    for (const std::string& note : event.notes) log_once(note);
  }
  series_.add(totals, window.end_ns);
  if (!recorder_->metrics().metrics.empty()) recent_.add(profile::keep_keys(totals, keys_));
  if (settings_.only_counts || !window.is_whole) return;
  delivered_end_ns_ = window.end_ns;
  observer_(*this, window);
}

void LiveQuery::write_metrics(exporting::MetricsPage& page) const {
  profile::Profile recent = recent_.sum();
  metrics::evaluate(recorder_->metrics(), recent);
  for (const profile::Metric& metric : recent.metrics) series_.write(page, metric);
}

void LiveQuery::log_once(const std::string& note) {
  if (logged_notes_.size() == kNotesRemembered) logged_notes_.clear();
  if (logged_notes_.insert(note).second) log::note(note);
}

Status check_cgroup_layout() {
  const containers::Hierarchies hierarchies = TRY(containers::find_hierarchies());
  return containers::require_containers_in_v2(hierarchies);
}

}  // namespace bpfsamp::serve
