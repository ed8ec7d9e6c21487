#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "export/prometheus.h"
#include "sampler/shared.h"
#include "sampler/windows.h"
#include "serve/recent_counts.h"
#include "serve/settings.h"

namespace bpfsamp::serve {

// One query's recorder, and what is kept of its results. It counts by the operator's keys, or
// samples by the operator's keys and by those that profiles need; metrics get the first kind only.
class LiveQuery {
 public:
  using Window = sampler::Windows::Window;
  // Gets each window after the series did.
  using Observer = std::function<void(LiveQuery& query, const Window& window)>;

  [[nodiscard]] static Status check(const QuerySettings& settings);
  // `shared` must outlive it.
  [[nodiscard]] static Result<std::unique_ptr<LiveQuery>> prepare(const QuerySettings& settings,
                                                                  const sampler::Shared& shared,
                                                                  Observer observer);

  // `earlier` may be null. Else it is finished, each sample belongs to one of the two, and the
  // numbers of windows go on. So do counters, if they have the same form.
  void begin(LiveQuery* earlier);
  [[nodiscard]] bool has_form_of(const LiveQuery& other) const;
  // Stops sampling, and delivers what is left.
  void finish() { windows_->finish(); }

  // Starts again if --cgroup's directory was removed and made again, as when a service restarts.
  void follow_cgroup();

  // Gives the number of a window that ends about now. However often clients ask, the cost of
  // ending windows stays bounded.
  uint64_t refresh(bool with_stacks);
  // Ends the open window once it is that long. Gives the time at which to call again.
  uint64_t end_window_after(uint64_t length_ns);
  [[nodiscard]] bool has_delivered(uint64_t number) const { return number <= delivered_; }

  [[nodiscard]] const QuerySettings& settings() const { return settings_; }
  [[nodiscard]] const std::vector<std::string>& events() const { return events_; }
  [[nodiscard]] bool names_containers() const { return names_containers_; }
  [[nodiscard]] uint64_t kernel_bytes() const { return recorder_->kernel_memory_bytes(); }
  [[nodiscard]] sampler::Windows& windows() { return *windows_; }
  [[nodiscard]] exporting::SeriesTable& series() { return series_; }
  void write_metrics(exporting::MetricsPage& page) const;

 private:
  struct Refresh {
    uint64_t window = 0;
    uint64_t time_ns = 0;
  };

  LiveQuery(QuerySettings settings, std::vector<std::string> keys, const sampler::Shared& shared,
            Observer observer);
  Result<std::unique_ptr<sampler::Recorder>> prepare_recorder();
  void start_windows();
  void add(const Window& window);
  void log_once(const std::string& note);

  QuerySettings settings_;
  std::vector<std::string> keys_;
  const sampler::Shared& shared_;
  Observer observer_;
  std::vector<std::string> events_;
  bool names_containers_ = false;
  std::string cgroup_path_;
  uint64_t cgroup_id_ = 0;
  exporting::SeriesTable series_;
  RecentCounts recent_;
  uint64_t delivered_ = 0;
  uint64_t delivered_end_ns_ = 0;
  uint64_t ended_for_length_ = 0;
  Refresh refreshed_stacks_;
  Refresh refreshed_totals_;
  std::set<std::string> logged_notes_;
  std::unique_ptr<sampler::Recorder> recorder_;
  std::optional<sampler::Windows> windows_;
};

// Fails where BPF cannot tell the running containers apart.
[[nodiscard]] Status check_cgroup_layout();

}  // namespace bpfsamp::serve
