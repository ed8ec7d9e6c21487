#include "export/comparison_metrics.h"

#include "export/prometheus.h"
#include "profile/comparison_views.h"

namespace bpfsamp::exporting {
namespace {

constexpr auto kGaugeType = prometheus::MetricType::Gauge;

struct ChangeFamilies {
  MetricsPage::Family weight;
  MetricsPage::Family noise;
  MetricsPage::Family significant;
};

constexpr ChangeFamilies kOfEvents{
    {"bpfsamp_compared_event", "An event's total on one side, for each run or second.", kGaugeType},
    {"bpfsamp_compared_event_noise", "The largest change of it that means nothing.", kGaugeType},
    {"bpfsamp_compared_event_significant", "1 if it changed by more.", kGaugeType}};
constexpr ChangeFamilies kOfFunctions{
    {"bpfsamp_compared_function", "A function's self weight on one side, for each run or second.",
     kGaugeType},
    {"bpfsamp_compared_function_noise", "The largest change of it that means nothing.", kGaugeType},
    {"bpfsamp_compared_function_significant", "1 if it changed by more.", kGaugeType}};
constexpr MetricsPage::Family kShareFamily{"bpfsamp_compared_function_ratio",
                                           "A function's share of its own side.", kGaugeType};

void add_sides(MetricsPage& page, const MetricsPage::Family& family, MetricLabels labels,
               const profile::Change& change) {
  labels.push_back({"side", "base"});
  page.add(family, labels, change.before);
  labels.back().value = "new";
  page.add(family, labels, change.after);
}

void add_change(MetricsPage& page, const ChangeFamilies& families, const MetricLabels& labels,
                const profile::Change& change) {
  add_sides(page, families.weight, labels, change);
  page.add(families.noise, labels, change.noise);
  page.add(families.significant, labels, change.is_significant() ? 1 : 0);
}

}  // namespace

void write_comparison_metrics(const profile::Comparison& comparison, size_t most, bool in_shares,
                              formats::Sink& sink) {
  MetricsPage page;
  for (size_t pair = 0; pair < comparison.pairs(); ++pair) {
    MetricLabels labels = {{"event", comparison.after(pair).name},
                           {"per", comparison.per == profile::Per::kRun ? "run" : "second"}};
    const profile::Change& total = comparison.changes[pair].total;
    add_change(page, kOfEvents, labels, total);
    labels.push_back({"function", ""});
    for (const auto& [name, change] : named_changes(comparison, pair, most)) {
      labels.back().value = name;
      add_change(page, kOfFunctions, labels, change);
      if (in_shares) add_sides(page, kShareFamily, labels, change.share_of(total));
    }
  }
  sink << page.text();
}

}  // namespace bpfsamp::exporting
