#pragma once

#include <string>
#include <vector>

#include "events/event.h"
#include "events/pmu.h"
#include "events/tables.h"

namespace bpfsamp::events {

// A counter whose name has been looked up, and whose modifiers are still to be applied.
struct Candidate {
  Counter counter;
  const Pmu* pmu = nullptr;  // Null where the kernel's numbering suffices.
  const TableEvent* entry = nullptr;
  std::string modifiers;
  std::vector<std::string> parameters;  // Terms that the alias leaves to the user.
  bool wants_precision = false;         // Without it the event does not do what its name says.
  uint64_t period = 0;
  uint64_t frequency = 0;
};
using Candidates = std::vector<Candidate>;

[[nodiscard]] inline Candidate candidate_on(const Pmu& pmu) {
  Candidate candidate{.counter = {.pmu = pmu.name, .cpus = pmu.cpus}, .pmu = &pmu};
  candidate.counter.attr.type = pmu.type;
  return candidate;
}

}  // namespace bpfsamp::events
