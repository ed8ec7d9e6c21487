#include "serve/live_query.h"

#include <algorithm>
#include <thread>

#include "base/log.h"
#include "base/time.h"
#include "containers/hierarchy.h"

namespace bpfsamp::serve {
namespace {

constexpr size_t kHistoryRowsPerCpu = 500;
constexpr size_t kFewestHistoryRows = 3000;
constexpr size_t kMostHistoryRows = 30'000;
constexpr size_t kNotesRemembered = 256;

Result<std::vector<std::string>> operator_keys(const QuerySettings& settings) {
  const query::Plan plan = TRY(query::compile(settings.options.query));
  std::vector<std::string> keys;
  for (const query::Column& column : plan.columns) keys.push_back(column.title);
  return keys;
}

sampler::Options with_profile_keys(sampler::Options options, const std::vector<std::string>& keys,
                                   bool names_containers) {
  std::vector<std::string_view> needed = {"comm", profile::kStackKey};
  if (names_containers) needed.insert(needed.begin(), kContainerKeys.begin(), kContainerKeys.end());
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
      history_(std::clamp(kHistoryRowsPerCpu * std::thread::hardware_concurrency(),
                          kFewestHistoryRows, kMostHistoryRows)) {}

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
  query->sampler_ = TRY(sampler::Sampler::start(
      with_profile_keys(settings.options, query->keys_, query->names_containers_)));
  if (!layout) log::warning("profiles have no container labels: " + layout.error().cause);
  return query;
}

void LiveQuery::succeed(LiveQuery& earlier) {
  // So far the two sampled side by side, and the earlier one has counted that time.
  const profile::Profile overlap = sampler_->take();
  log_new_notes(overlap);
  const auto same_event = [](const profile::EventProfile& event, const std::string& name) {
    return event.name == name;
  };
  if (keys_ != earlier.keys_ || !std::ranges::equal(overlap.events, earlier.events_, same_event) ||
      settings_.options.query.hist != earlier.settings_.options.query.hist) {
    return;
  }
  series_ = std::move(earlier.series_);
  history_ = std::move(earlier.history_);
}

profile::Profile LiveQuery::take() {
  last_take_ns_ = monotonic_ns();
  profile::Profile window = sampler_->take();
  events_.clear();
  for (const profile::EventProfile& event : window.events) events_.push_back(event.name);
  log_new_notes(window);
  series_.add(window, last_take_ns_);
  history_.add(window);
  return window;
}

void LiveQuery::log_new_notes(const profile::Profile& window) {
  for (const profile::EventProfile& event : window.events) {
    for (const std::string& note : event.notes) {
      if (logged_notes_.size() == kNotesRemembered) logged_notes_.clear();
      if (logged_notes_.insert(note).second) log::note(note);
    }
  }
}

Status check_cgroup_layout() {
  const containers::Hierarchies hierarchies = TRY(containers::find_hierarchies());
  return containers::require_containers_in_v2(hierarchies);
}

}  // namespace bpfsamp::serve
