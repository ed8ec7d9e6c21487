#include "metrics/catalog.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"

namespace bpfsamp::metrics {

std::string Definition::name() const {
  return pmu.empty() ? std::string(metric.name) : fmt::format("{}/{}/", pmu, metric.name);
}

bool Definition::is_in_group(std::string_view group) const {
  return std::ranges::count(split(metric.groups, ';'), group, lower_case) > 0;
}

Result<std::vector<Definition>> definitions_for(events::Machine& machine) {
  TRY(machine.load());
  const events::EventTable& table = *TRY(machine.table(machine.cpu()));
  std::vector<Definition> all;
  for (const events::TableMetric& metric : table.metrics) {
    const std::string pmu(metric.where);
    all.push_back({metric, pmu, false, pmu.empty() || machine.pmu(pmu) != nullptr});
  }
  const std::string_view model = std::string_view(table.name).substr(table.name.rfind('/') + 1);
  const auto is_this_cpu = [&](std::string_view glob) { return glob_matches(glob, model); };
  for (const events::TableMetric& metric : events::built_in_metrics()) {
    all.push_back(
        {metric, "", true,
         metric.where.empty() || std::ranges::any_of(split(metric.where, ' '), is_this_cpu)});
  }
  return all;
}

}  // namespace bpfsamp::metrics
