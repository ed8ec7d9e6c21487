#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "events/event.h"
#include "events/resolve.h"

namespace bpfsamp::events {

// One event on one PMU.
struct Listed {
  std::string name;
  std::string pmu;
  std::string source;  // software, hardware, cache, sysfs, table, libpfm4, tracepoint or metric
  std::string description;
  bool deprecated = false;
  bool can_sample = false;
  Supplies supplies;     // At the event's highest precision.
  std::string obstacle;  // Why a metric cannot be counted.
  std::vector<Field> fields;
};

struct Search {
  // All must match: a glob the whole name, any other word part of the name or of the description.
  std::vector<std::string> words;
  bool with_deprecated = false;  // Otherwise only an exact name finds one.
  bool names_only = false;       // Much cheaper: leaves out what the samples hold.

  [[nodiscard]] bool matches(const Listed& event) const;
};

[[nodiscard]] Result<std::vector<Listed>> list_events(const Search& typed,
                                                      const MachineOptions& options = {});
// False if hardware events cannot be sampled at all.
[[nodiscard]] bool has_core_pmu(const MachineOptions& options = {});

}  // namespace bpfsamp::events
