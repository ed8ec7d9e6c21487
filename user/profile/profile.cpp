#include "profile/profile.h"

#include <algorithm>

namespace bpfsamp::profile {
namespace {

void add_reasons(Reasons& sum, const Reasons& more) {
  for (const auto& [reason, count] : more) sum[reason] += count;
}

}  // namespace

void Accounting::add(const Accounting& other) {
  seen += other.seen;
  filtered += other.filtered;
  counted += other.counted;
  add_reasons(lost, other.lost);
  add_reasons(truncated, other.truncated);
  add_reasons(details, other.details);
  counter_value += other.counter_value;
  periods_seen += other.periods_seen;
  enabled_ns += other.enabled_ns;
  running_ns += other.running_ns;
}

uint64_t Accounting::lost_total() const {
  uint64_t sum = 0;
  for (const auto& [reason, count] : lost) sum += count;
  return sum;
}

bool EventProfile::has_stack() const { return std::ranges::count(keys, kStackKey) > 0; }

uint64_t EventProfile::rows_total() const {
  uint64_t sum = 0;
  for (const Row& row : rows) sum += row.total;
  return sum;
}

Histogram EventProfile::rows_hist() const {
  Histogram sum;
  for (const Row& row : rows) sum.merge(row.hist);
  return sum;
}

std::vector<size_t> EventProfile::plain_keys() const {
  std::vector<size_t> columns;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (keys[i] != kStackKey) columns.push_back(i);
  }
  return columns;
}

EventProfile EventProfile::description() const {
  return {name,          unit,  frequency, period, keys,     hist,   hist_is_float,
          vector_source, notes, samples,   {},     is_count, weight, hist_unit};
}

Profile Profile::description() const {
  return {start_unix_ns, duration_ns, scope,   {""},           {}, {}, {},
          slice_ns,      runs,        gaps_ns, is_of_processes};
}

bool Profile::has_metric_of(const EventProfile& event) const {
  return std::ranges::any_of(metrics, [&event](const Metric& metric) {
    return std::ranges::count(metric.events, event.name) > 0;
  });
}

}  // namespace bpfsamp::profile
