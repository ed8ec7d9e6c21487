#pragma once

#include <vector>

#include "events/pmu.h"
#include "events/tables.h"

namespace bpfsamp::events {

// What sysfs shows on a typical machine with this CPU. Types above 4 are given out at boot, so
// those are examples.
[[nodiscard]] std::vector<Pmu> usual_pmus(const CpuId& id, const EventTable& table);

// POWER's marked mem-loads and mem-stores, unless the PMU names them itself.
void add_marked_aliases(Pmu& pmu);
[[nodiscard]] bool is_power10_or_later(const CpuId& id);

}  // namespace bpfsamp::events
