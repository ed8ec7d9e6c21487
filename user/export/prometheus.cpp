#include "export/prometheus.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <prometheus/text_serializer.h>

#include "base/text.h"
#include "profile/reshape.h"

namespace bpfsamp::exporting {
namespace {

using Family = MetricsPage::Family;

constexpr Family kSamplesFamily{"bpfsamp_samples_total", "Samples that passed the filter."};
constexpr Family kEventsFamily{"bpfsamp_events_total",
                               "Events that those samples stand for; nanoseconds for the clocks "
                               "and waits; or the sum of --weight."};
constexpr Family kCountFamily{"bpfsamp_count_total",
                              "Events counted without sampling; nanoseconds for the clocks."};
constexpr Family kMetricFamily{"bpfsamp_metric", "A formula over recent counts.",
                               prometheus::MetricType::Gauge};
constexpr Family kHistFamily{"bpfsamp_hist", "The --hist expression's value in each sample.",
                             prometheus::MetricType::Histogram};
constexpr Family kSeenFamily{"bpfsamp_seen_samples_total",
                             "Samples in scope: filtered, counted or lost."};
constexpr Family kFilteredFamily{"bpfsamp_filtered_samples_total",
                                 "Samples that the filter rejected."};
constexpr Family kLostFamily{"bpfsamp_lost_samples_total", "Samples that could not be counted."};
constexpr Family kTruncatedFamily{"bpfsamp_truncated_stacks_total",
                                  "Counted samples whose stack stops early."};
constexpr Family kThrottledFamily{"bpfsamp_throttles_total",
                                  "Times that the kernel paused sampling for its rate."};
constexpr Family kMultiplexedFamily{"bpfsamp_multiplexed_seconds_total",
                                    "Time for which the event had no hardware counter."};
constexpr Family kCountMultiplexedFamily{
    "bpfsamp_count_multiplexed_seconds_total",
    "Time for which a count is an estimate, since it had no hardware counter."};

constexpr double kInfiniteBound = std::numeric_limits<double>::infinity();

// The least bound that is not below `value`. A profile's buckets start at powers of two, so bounds
// just below those are exact for integers. Floats have the powers themselves, from 2^-64 to 2^64.
double bound_above(long double value, bool is_float) {
  constexpr int kWidest = 64;
  if (value == 0) return 0;
  if (std::isnan(value) || value > std::ldexp(1.0, kWidest)) return kInfiniteBound;
  const int exponent = std::ilogb(value);
  if (value < 0) return exponent < -kWidest ? 0 : -std::ldexp(1.0, std::min(exponent, kWidest));
  if (!is_float) return std::ldexp(1.0, exponent + 1) - 1;
  const bool is_power = std::ldexp(1.0, exponent) == value;
  return std::ldexp(1.0, std::max(is_power ? exponent : exponent + 1, -kWidest));
}

// With it, histogram_quantile() interpolates within one doubling even if the lower one is empty.
double bound_below(double bound, bool is_float) {
  if (bound <= 0) return is_float || bound < 0 ? bound * 2 : 0;
  return is_float ? bound / 2 : (bound + 1) / 2 - 1;
}

MetricLabels with_label(MetricLabels labels, const char* name, std::string value) {
  labels.push_back({name, std::move(value)});
  return labels;
}

void write_accounting(MetricsPage& page, const MetricLabels& labels, profile::Accounting samples) {
  page.add(kSeenFamily, labels, samples.seen);
  page.add(kFilteredFamily, labels, samples.filtered);
  samples.lost["ring_full"];  // rate() misses the first step of a series that was absent before.
  for (const auto& [reason, count] : samples.lost) {
    page.add(kLostFamily, with_label(labels, "reason", reason), count);
  }
  for (const auto& [reason, count] : samples.truncated) {
    page.add(kTruncatedFamily, with_label(labels, "reason", reason), count);
  }
  page.add(kThrottledFamily, labels, samples.details["throttled"]);
}

}  // namespace

prometheus::ClientMetric& MetricsPage::add(const Family& family, MetricLabels labels) {
  auto known = std::ranges::find(families_, family.name, &prometheus::MetricFamily::name);
  if (known == families_.end())
    known = families_.insert(known, {family.name, family.help, family.type});
  return known->metric.emplace_back(prometheus::ClientMetric{std::move(labels)});
}

void MetricsPage::add(const Family& family, MetricLabels labels, double value) {
  prometheus::ClientMetric& metric = add(family, std::move(labels));
  metric.counter.value = metric.gauge.value = value;
}

std::string MetricsPage::text() const { return prometheus::TextSerializer().Serialize(families_); }

SeriesTable::SeriesTable(std::string query, const std::vector<std::string>& keys, size_t max_series)
    : query_(std::move(query)), max_series_(max_series) {
  std::set<std::string> taken = {"event", "query", "hist", "le", "quantile", "job", "instance"};
  for (const std::string& key : keys) {
    if (key == profile::kStackKey || std::ranges::count(keys_, key) > 0) continue;
    keys_.push_back(key);
    std::string name = label_name(key);
    for (int number = 2; !taken.insert(name).second; ++number) {
      name = fmt::format("{}_{}", label_name(key), number);
    }
    label_names_.push_back(std::move(name));
  }
}

void SeriesTable::add(const profile::Profile& profile, uint64_t time_ns) {
  const std::vector<std::string> other(keys_.size(), std::string(profile::kOther));
  std::vector<std::string> values(keys_.size());
  for (const profile::EventProfile& window : profile.events) {
    const auto [entry, is_new] = events_.try_emplace(window.name);
    Event& event = entry->second;
    is_new ? void(event.description = window.description())
           : event.description.samples.add(window.samples);
    for (const profile::Row& row : window.rows) {
      const profile::KeyValues key{profile, window, row};
      for (size_t i = 0; i < keys_.size(); ++i) values[i] = key[keys_[i]];
      auto known = event.series.find(values);
      if (known == event.series.end() && size() < max_series_ && values != other) {
        known = event.series.try_emplace(values).first;
      }
      Series& series = known == event.series.end() ? event.other : known->second;
      series.samples += row.samples;
      series.total += row.total;
      series.last_ns = time_ns;
      series.sum += row.hist.sum;
      for (const profile::Histogram::Bucket& bucket : row.hist.buckets) {
        const double bound = bound_above(bucket.max, window.hist_is_float);
        series.buckets[bound] += bucket.count;
        event.bounds.insert({bound, bound_below(bound, window.hist_is_float), kInfiniteBound});
      }
    }
  }
}

void SeriesTable::drop_idle_since(uint64_t time_ns) {
  for (auto& [name, event] : events_) {
    std::erase_if(event.series, [=](const auto& entry) { return entry.second.last_ns < time_ns; });
    if (event.other.last_ns < time_ns && !keys_.empty()) event.other = {};
  }
}

size_t SeriesTable::size() const {
  size_t count = 0;
  for (const auto& [name, event] : events_) count += event.series.size();
  return count;
}

void SeriesTable::write(MetricsPage& page) const {
  const std::vector<std::string> other(keys_.size(), std::string(profile::kOther));
  for (const auto& [name, event] : events_) {
    MetricLabels labels = {{"event", valid_utf8(name)}};
    if (!query_.empty()) labels.push_back({"query", query_});
    for (const auto& [values, series] : event.series) {
      write_series(page, event, labels, values, series);
    }
    if (event.other.samples > 0 || event.other.total > 0)
      write_series(page, event, labels, other, event.other);
    const profile::Accounting& samples = event.description.samples;
    if (!event.description.is_count) write_accounting(page, labels, samples);
    page.add(event.description.is_count ? kCountMultiplexedFamily : kMultiplexedFamily, labels,
             (samples.enabled_ns - samples.running_ns) / 1e9);
  }
}

void SeriesTable::write(MetricsPage& page, const profile::Metric& metric) const {
  size_t written = 0;
  for (const auto& [key, value] : metric.rows) {
    if (!value.number || key.size() != label_names_.size() || ++written > max_series_) continue;
    MetricLabels labels = {{"metric", metric.name}};
    if (!query_.empty()) labels.push_back({"query", query_});
    for (size_t i = 0; i < key.size(); ++i) labels.push_back({label_names_[i], key[i]});
    page.add(kMetricFamily, std::move(labels), *value.number);
  }
}

void SeriesTable::write_series(MetricsPage& page, const Event& event, MetricLabels labels,
                               const std::vector<std::string>& values, const Series& series) const {
  for (size_t i = 0; i < values.size(); ++i) labels.push_back({label_names_[i], values[i]});
  if (event.description.is_count) return page.add(kCountFamily, labels, series.total);
  page.add(kSamplesFamily, labels, series.samples);
  page.add(kEventsFamily, labels, series.total);
  if (series.buckets.empty()) return;
  auto& histogram =
      page.add(kHistFamily, with_label(labels, "hist", valid_utf8(event.description.hist)))
          .histogram;
  histogram.sample_sum = static_cast<double>(series.sum);
  for (const double bound : event.bounds) {
    const auto bucket = series.buckets.find(bound);
    if (bucket != series.buckets.end()) histogram.sample_count += bucket->second;
    histogram.bucket.push_back({histogram.sample_count, bound});
  }
}

std::string label_name(std::string_view text) {
  std::string name;
  for (const char letter : text) {
    if (absl::ascii_isalnum(letter)) {
      name += absl::ascii_tolower(letter);
    } else if (!name.empty() && !name.ends_with('_')) {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  return name.empty() || absl::ascii_isdigit(name.front()) ? "key" + name : name;
}

void write_prometheus(const profile::Profile& profile, formats::Sink& sink) {
  std::vector<std::string> keys;
  for (const profile::EventProfile& event : profile.events) {
    keys.insert(keys.end(), event.keys.begin(), event.keys.end());
  }
  SeriesTable table("", keys, SIZE_MAX);
  table.add(profile, 0);
  MetricsPage page;
  table.write(page);
  for (const profile::Metric& metric : profile.metrics) table.write(page, metric);
  sink << page.text();
}

}  // namespace bpfsamp::exporting
