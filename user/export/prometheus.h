#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <prometheus/metric_family.h>

#include "formats/sink.h"
#include "profile/profile.h"

namespace bpfsamp::exporting {

using MetricLabels = std::vector<prometheus::ClientMetric::Label>;

// One page of Prometheus's text format, in which each family appears once.
class MetricsPage {
 public:
  struct Family {
    const char* name;
    const char* help;
    prometheus::MetricType type = prometheus::MetricType::Counter;
  };

  prometheus::ClientMetric& add(const Family& family, MetricLabels labels);
  void add(const Family& family, MetricLabels labels, double value);
  [[nodiscard]] std::string text() const;

 private:
  std::vector<prometheus::MetricFamily> families_;
};

// Running totals of profiles, grouped by some of their keys.
class SeriesTable {
 public:
  // `query` becomes a label unless it is empty. Keys that come after the first `max_series` are
  // counted under [other], since a counter cannot hand its count over.
  SeriesTable(std::string query, const std::vector<std::string>& keys, size_t max_series);

  void set_max_series(size_t max_series) { max_series_ = max_series; }
  void add(const profile::Profile& profile, uint64_t time_ns);
  void drop_idle_since(uint64_t time_ns);
  void write(MetricsPage& page) const;
  // With the labels of this table.
  void write(MetricsPage& page, const profile::Metric& metric) const;
  // Without [other].
  [[nodiscard]] size_t size() const;

 private:
  struct Series {
    uint64_t samples = 0;
    uint64_t total = 0;
    std::map<double, uint64_t> buckets;  // By upper bound; not cumulative.
    long double sum = 0;
    uint64_t last_ns = 0;
  };
  struct Event {
    profile::EventProfile description;
    std::map<std::vector<std::string>, Series> series;
    Series other;
    std::set<double> bounds;  // Common to all its series, so that they can be added up.
  };

  void write_series(MetricsPage& page, const Event& event, MetricLabels labels,
                    const std::vector<std::string>& values, const Series& series) const;

  std::string query_;
  std::vector<std::string> keys_;
  std::vector<std::string> label_names_;
  size_t max_series_;
  std::map<std::string, Event> events_;
};

// "mem.level" gives "mem_level".
[[nodiscard]] std::string label_name(std::string_view text);

// For node_exporter's textfile collector. Stacks are left out.
void write_prometheus(const profile::Profile& profile, formats::Sink& sink);

}  // namespace bpfsamp::exporting
