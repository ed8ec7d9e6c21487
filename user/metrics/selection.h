#pragma once

#include <functional>
#include <string>
#include <vector>

#include "events/resolve.h"
#include "metrics/binder.h"

namespace bpfsamp::metrics {

// The metrics of -M, ready to be evaluated.
struct Selection {
  struct Metric {
    std::string name;
    std::string unit;
    double scale = 1;
    Formulas::Node node = 0;
  };

  std::vector<Metric> metrics;
  Formulas formulas;
  std::vector<std::string> inputs;
  std::vector<std::string> notes;  // On the members of groups that were left out.

  // Each of `typed` may hold a comma list of metrics and groups, in any letter case.
  [[nodiscard]] static Result<Selection> of(const std::vector<std::string>& typed,
                                            const events::MachineOptions& options,
                                            bool has_whole_cores);
  // `events` and then those that the metrics need besides.
  [[nodiscard]] Result<std::vector<std::string>> with_events(std::vector<std::string> events) const;
};

struct Listed {
  std::string name;
  std::string description;
  std::string groups;
  std::string obstacle;  // Why it cannot be counted; empty if it can.
  bool can_sample = false;
};

// `is_wanted` gets them without `obstacle` and `can_sample`, which are costly.
[[nodiscard]] Result<std::vector<Listed>> list_metrics(
    const events::MachineOptions& options, const std::function<bool(const Listed&)>& is_wanted);

}  // namespace bpfsamp::metrics
