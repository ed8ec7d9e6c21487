#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "events/cpuid.h"

namespace bpfsamp::events {

// One line of a table. The text belongs to the Tables object.
struct TableEvent {
  std::string_view name;
  std::string_view pmu;  // "cpu" for any core PMU, a hybrid PMU's name, "uncore" or "metric".
  std::string terms;
  bool must_be_precise = false;
  bool has_address = false;  // When precise.
  bool deprecated = false;
  std::string_view description;

  [[nodiscard]] bool is_on(std::string_view core_pmu) const {
    return pmu == "cpu" || pmu == core_pmu;
  }
};

struct TableMetric {
  std::string_view name;
  std::string_view formula;  // In perf's syntax.
  std::string_view scale;    // A factor and a unit, such as "100%".
  std::string_view description;
  std::string_view groups;  // Between semicolons.
  // The hybrid PMUs or the tables for which it holds, between spaces. Empty for all.
  std::string_view where;
};

struct EventTable {
  std::string name;                  // Empty if no table knows the CPU.
  std::vector<TableEvent> events;    // By name.
  std::vector<TableMetric> metrics;  // Only perf's own trees have their formulas.

  [[nodiscard]] std::vector<const TableEvent*> named(std::string_view event) const;
  [[nodiscard]] const TableEvent* find(std::string_view event, std::string_view core_pmu) const;
};

// The vendors' event names. A table is read when a CPU first needs it.
class Tables {
 public:
  // `perf_tree` replaces the embedded tables unless it is empty.
  explicit Tables(std::string perf_tree) : perf_tree_(std::move(perf_tree)) {}

  [[nodiscard]] Result<const EventTable*> for_cpu(const CpuId& id);

 private:
  struct Loaded {
    std::string converted;
    EventTable table;
  };

  [[nodiscard]] Status load(const CpuId& id, Loaded& loaded) const;

  std::string perf_tree_;
  std::map<std::string, Loaded> by_cpuid_;
};

// The embedded tables that have a line for this name, each with the line's PMU.
[[nodiscard]] std::map<std::string, std::string> tables_naming(std::string_view event);
// Of several with one name, the first that a CPU has the events for counts.
[[nodiscard]] std::vector<TableMetric> built_in_metrics();
// libpfm4's name for a CPU that is not this one; empty if it has none.
[[nodiscard]] Result<std::string> libpfm_pmu_of(const CpuId& id);

}  // namespace bpfsamp::events
