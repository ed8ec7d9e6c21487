#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "events/machine.h"

namespace bpfsamp::metrics {

// A metric as it holds on one machine. The text belongs to that Machine.
struct Definition {
  events::TableMetric metric;
  std::string pmu;  // On a hybrid machine, the kind of core that it is about. Else empty.
  bool is_built_in = false;
  bool is_for_this_cpu = true;

  // "cpu_core/NAME/" if it has a PMU.
  [[nodiscard]] std::string name() const;
  // Built-in ones without a group, and the mean latencies of events, are only parts of others.
  [[nodiscard]] bool is_shown() const {
    return is_built_in ? !metric.groups.empty() : !metric.name.ends_with(":R");
  }
  // In lower case.
  [[nodiscard]] bool is_in_group(std::string_view group) const;
};

// Those of the CPU's table, then the built-in ones. Of several with one name, the first that can be
// evaluated counts.
[[nodiscard]] Result<std::vector<Definition>> definitions_for(events::Machine& machine);

}  // namespace bpfsamp::metrics
