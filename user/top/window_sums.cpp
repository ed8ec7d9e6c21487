#include "top/window_sums.h"

#include "metrics/evaluate.h"

namespace bpfsamp::top {

void WindowSums::add(profile::Profile window) {
  for (const profile::EventProfile& event : window.events) lost_ += event.samples.lost_total();
  all_.merge(window);
  windows_.push_back(std::move(window));
  if (windows_.size() > kRecentWindows) windows_.pop_front();
}

profile::Profile WindowSums::recent() const {
  profile::Builder sum;
  for (const profile::Profile& window : windows_) sum.merge(window);
  return with_metrics(std::move(sum).finish());
}

profile::Profile WindowSums::with_metrics(profile::Profile profile) const {
  metrics::evaluate(metrics_, profile);
  return profile;
}

}  // namespace bpfsamp::top
