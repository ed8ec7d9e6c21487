#include "serve/live_query.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/log.h"
#include "base/time.h"
#include "host/containers/hierarchy.h"

namespace bpfsamp::serve {
namespace {

constexpr size_t kHistoryRowsPerMinute = 20'000;
constexpr size_t kNotesRemembered = 256;

// 0 if there is nothing at the path.
uint64_t inode_of(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

Result<std::vector<std::string>> operator_keys(const QuerySettings& settings) {
  const query::Plan plan = TRY(query::compile(settings.options.query));
  std::vector<std::string> keys;
  for (const query::Column& column : plan.columns) keys.push_back(column.title);
  return keys;
}

plan::Options with_profile_keys(plan::Options options, const std::vector<std::string>& keys,
                                bool names_containers) {
  std::vector<std::string_view> needed = {"comm", profile::kStackKey};
  if (names_containers)
    needed.insert(needed.begin(), profile::kContainerKeys.begin(), profile::kContainerKeys.end());
  for (const std::string_view key : needed) {
    if (std::ranges::count(keys, key) == 0) options.query.by.emplace_back(key);
  }
  options.continuous = true;
  return options;
}

}  // namespace

LiveQuery::LiveQuery(QuerySettings settings, std::vector<std::string> keys)
    : settings_(std::move(settings)),
      keys_(std::move(keys)),
      series_(settings_.name, keys_, 0),
      history_(kHistoryRowsPerMinute) {}

Status LiveQuery::check(const QuerySettings& settings) {
  const std::vector<std::string> keys = TRY(operator_keys(settings));
  return sampler::Sampler::check(with_profile_keys(settings.options, keys, true));
}

Result<std::unique_ptr<LiveQuery>> LiveQuery::start(const QuerySettings& settings) {
  std::vector<std::string> keys = TRY(operator_keys(settings));
  std::unique_ptr<LiveQuery> query(new LiveQuery(settings, std::move(keys)));
  // If the operator's own query names containers, the sampler refuses instead.
  const Status layout = check_cgroup_layout();
  query->names_containers_ = layout.has_value();
  TRY(query->start_sampler());
  if (!layout) log::warning("profiles have no container labels: " + layout.error().cause);
  return query;
}

Status LiveQuery::start_sampler() {
  const std::string& scope = settings_.options.scope.cgroup;
  std::string path;
  if (!scope.empty()) {
    const containers::OpenCgroup cgroup = TRY(containers::open_cgroup(scope));
    path = cgroup.path;
  }
  const uint64_t id = inode_of(path);
  sampler_ =
      TRY(sampler::Sampler::start(with_profile_keys(settings_.options, keys_, names_containers_)));
  cgroup_path_ = std::move(path);
  cgroup_id_ = id;
  return {};
}

bool LiveQuery::cgroup_is_new() const {
  const uint64_t id = inode_of(cgroup_path_);
  return id != 0 && id != cgroup_id_;
}

void LiveQuery::follow_cgroup() {
  const Status started = start_sampler();
  log_once(started ? "following the new cgroup at " + cgroup_path_ : started.error().cause);
}

void LiveQuery::take_over_from(LiveQuery& earlier) {
  earlier.sampler_->stop();
  describe(sampler_->take());  // Up to now the two ran side by side.
}

void LiveQuery::inherit(LiveQuery& earlier) {
  if (keys_ != earlier.keys_ || events_ != earlier.events_ ||
      settings_.options.query.hist != earlier.settings_.options.query.hist) {
    return;
  }
  series_ = std::move(earlier.series_);
  history_ = std::move(earlier.history_);
}

profile::Profile LiveQuery::take() {
  last_take_ns_ = monotonic_ns();
  profile::Profile window = sampler_->take();
  describe(window);
  series_.add(window, last_take_ns_);
  history_.add(window);
  return window;
}

void LiveQuery::describe(const profile::Profile& window) {
  events_.clear();
  for (const profile::EventProfile& event : window.events) {
    events_.push_back(event.name);
    for (const std::string& note : event.notes) log_once(note);
  }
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
