#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "export/prometheus.h"
#include "sampler/sampler.h"
#include "serve/history.h"
#include "serve/settings.h"

namespace bpfsamp::serve {

// One query's sampler, and what is kept of its results. It samples by the operator's keys and by
// those that profiles need; metrics get the first kind only.
class LiveQuery {
 public:
  [[nodiscard]] static Status check(const QuerySettings& settings);
  [[nodiscard]] static Result<std::unique_ptr<LiveQuery>> start(const QuerySettings& settings);

  // Stops the query that this one replaces, so that each sample belongs to one of them.
  void take_over_from(LiveQuery& earlier);
  // After its last take(), carries on its counters and its history if they have the same form.
  void inherit(LiveQuery& earlier);

  // Whether --cgroup's directory was removed and made again, as when a service restarts.
  [[nodiscard]] bool cgroup_is_new() const;
  void follow_cgroup();

  // The window since the last call, after adding it to the series and the history.
  profile::Profile take();

  [[nodiscard]] const QuerySettings& settings() const { return settings_; }
  [[nodiscard]] const std::vector<std::string>& events() const { return events_; }
  [[nodiscard]] bool names_containers() const { return names_containers_; }
  [[nodiscard]] uint64_t last_take_ns() const { return last_take_ns_; }
  [[nodiscard]] const History& history() const { return history_; }
  [[nodiscard]] sampler::Sampler& sampler() { return *sampler_; }
  [[nodiscard]] exporting::SeriesTable& series() { return series_; }

 private:
  LiveQuery(QuerySettings settings, std::vector<std::string> keys);
  Status start_sampler();
  void describe(const profile::Profile& window);
  void log_once(const std::string& note);

  QuerySettings settings_;
  std::vector<std::string> keys_;
  std::vector<std::string> events_;
  bool names_containers_ = false;
  std::unique_ptr<sampler::Sampler> sampler_;
  std::string cgroup_path_;
  uint64_t cgroup_id_ = 0;
  exporting::SeriesTable series_;
  History history_;
  uint64_t last_take_ns_ = 0;
  std::set<std::string> logged_notes_;
};

// Fails where BPF cannot tell the running containers apart.
[[nodiscard]] Status check_cgroup_layout();

}  // namespace bpfsamp::serve
