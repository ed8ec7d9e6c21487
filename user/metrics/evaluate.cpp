#include "metrics/evaluate.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "profile/reshape.h"

namespace bpfsamp::metrics {
namespace {

// A value is shown if its standard error is at most this share of it, or of the overall value.
constexpr double kLargestError = 0.2;

struct Weight {
  double total = NAN;
  uint64_t samples = 0;
};
using Weights = std::vector<Weight>;                 // By input.
using Values = std::vector<profile::Metric::Value>;  // By metric.

class Evaluator {
 public:
  Evaluator(const Selection& selection, const profile::Profile& profile) : selection_(selection) {
    for (const std::string& input : selection.inputs) {
      const auto event = std::ranges::find(profile.events, lower_case(input),
                                           [](const auto& each) { return lower_case(each.name); });
      events_.push_back(event == profile.events.end() ? nullptr : &*event);
      // A counter has a row for all that ran while it was on the PMU.
      const double absent = input == kDuration ? static_cast<double>(profile.duration_ns) / 1e9
                            : events_.back() != nullptr && !event->is_count ? 0
                                                                            : NAN;
      overall_.push_back({absent});
    }
    const Weights empty = overall_;
    for (size_t input = 0; input < events_.size(); ++input) {
      if (events_[input] == nullptr) continue;
      for (const profile::Row& row : events_[input]->rows) {
        add(rows_.try_emplace(plain_key_of(profile, *events_[input], row), empty)
                .first->second[input],
            row);
        add(overall_[input], row);
      }
    }
  }

  std::vector<profile::Metric> metrics() {
    const Values overall = values_of(overall_, nullptr);
    std::vector<profile::Metric> all;
    for (const Selection::Metric& wanted : selection_.metrics) {
      all.push_back({.name = valid_utf8(wanted.name),
                     .unit = valid_utf8(wanted.unit),
                     .overall = overall[all.size()]});
      for (const size_t input : selection_.formulas.inputs_of(wanted.node)) {
        if (events_[input] != nullptr) all.back().events.push_back(events_[input]->name);
      }
    }
    for (const auto& [key, weights] : rows_) {
      const Values values = values_of(weights, &overall);
      for (size_t i = 0; i < all.size(); ++i)
        all[i].rows.emplace_hint(all[i].rows.end(), key, values[i]);
    }
    return all;
  }

 private:
  static void add(Weight& sum, const profile::Row& row) {
    sum.total = (std::isnan(sum.total) ? 0 : sum.total) + static_cast<double>(row.total);
    sum.samples += row.samples;
  }

  std::vector<double> numbers_of(std::span<const double> inputs) {
    selection_.formulas.evaluate(inputs, nodes_);
    std::vector<double> numbers;
    for (const Selection::Metric& metric : selection_.metrics)
      numbers.push_back(nodes_[metric.node] * metric.scale);
    return numbers;
  }

  // A count of samples varies by its square root. Without any, the next could have been the first.
  [[nodiscard]] double standard_error(size_t input, const Weight& weight) const {
    if (weight.samples > 0) return weight.total / std::sqrt(weight.samples);
    const Weight& all = overall_[input];
    return all.samples > 0              ? all.total / static_cast<double>(all.samples)
           : events_[input]->period > 0 ? static_cast<double>(events_[input]->period)
                                        : NAN;
  }

  Values values_of(const Weights& weights, const Values* overall) {
    std::vector<double> inputs;
    for (const Weight& weight : weights) inputs.push_back(weight.total);
    const std::vector<double> numbers = numbers_of(inputs);
    Values values(numbers.size());
    bool is_sampled = false;
    for (size_t input = 0; input < inputs.size(); ++input) {
      if (events_[input] == nullptr || events_[input]->is_count) continue;
      is_sampled = true;
      inputs[input] += standard_error(input, weights[input]);
      const std::vector<double> moved = numbers_of(inputs);
      inputs[input] = weights[input].total;
      for (size_t i = 0; i < values.size(); ++i)
        values[i].error = std::hypot(values[i].error, moved[i] - numbers[i]);
    }
    for (size_t i = 0; i < values.size(); ++i) {
      const double usual = overall != nullptr ? (*overall)[i].number.value_or(0) : 0;
      const bool is_sure =
          values[i].error <= kLargestError * std::max(std::abs(numbers[i]), std::abs(usual));
      if (std::isfinite(numbers[i]) && is_sure) {
        values[i].number = numbers[i];
      } else {
        values[i] = {.has_too_few_samples = is_sampled};
      }
    }
    return values;
  }

  const Selection& selection_;
  std::vector<const profile::EventProfile*>
      events_;  // By input. Null for those that no metric reads.
  Weights overall_;
  std::map<std::vector<std::string>, Weights> rows_;
  std::vector<double> nodes_;
};

}  // namespace

void evaluate(const Selection& selection, profile::Profile& profile) {
  if (selection.metrics.empty() || profile.events.empty()) return;
  profile.metrics = Evaluator(selection, profile).metrics();
  const profile::EventProfile& first = profile.events.front();
  for (profile::Metric& metric : profile.metrics) {
    for (const size_t column : first.plain_keys()) metric.keys.push_back(first.keys[column]);
  }
}

}  // namespace bpfsamp::metrics
