#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "events/event.h"

namespace bpfsamp::events {

// The machine to resolve for. The defaults mean this one.
struct MachineOptions {
  std::string cpuid;
  std::string sysfs;
  std::string event_tables;
  // Accept the events whose encoding is the same everywhere, even if no PMU could count them.
  bool encode_only = false;
  bool only_counts = false;  // Accept the events that cannot be sampled.
};

// Each spec is one -e argument, which may hold a comma list and {groups}.
[[nodiscard]] Result<std::vector<Event>> resolve(const std::vector<std::string>& specs,
                                                 const MachineOptions& options = {});

// An event of this machine whose samples hold `what`, such as &Supplies::memory; empty if none
// does.
[[nodiscard]] std::string event_supplying(bool Supplies::* what,
                                          const MachineOptions& options = {});

}  // namespace bpfsamp::events
