#include "events/hook_events.h"

#include <algorithm>

namespace bpfsamp::events {
namespace {

constexpr HookEvent kHookEvents[] = {
    {"off-cpu",
     Kind::kOffCpu,
     {.waits = true},
     "Time in which threads are asleep, in I/O or waiting for a CPU",
     "state,comm,stack"},
    {"wall",
     Kind::kWall,
     {.waits = true},
     "All time of threads, running or waiting",
     "state,comm,stack"},
    {"syscalls",
     Kind::kSystemCalls,
     {.calls = true, .syscall = true},
     "All system calls, with their results and latency",
     "syscall,errno",
     "duration"},
};

}  // namespace

Counter HookEvent::counter() const {
  return {.pmu = "software",
          .attr = {.type = PERF_TYPE_SOFTWARE,
                   .config = kind == Kind::kWall ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_DUMMY},
          .supplies = supplies};
}

std::span<const HookEvent> hook_events() { return kHookEvents; }

const HookEvent* find_hook_event(std::string_view name) {
  const HookEvent* found = std::ranges::find(kHookEvents, name, &HookEvent::name);
  return found == std::end(kHookEvents) ? nullptr : found;
}

}  // namespace bpfsamp::events
