#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/cpus.h"
#include "events/resolve.h"
#include "host/containers/directory.h"
#include "query/plan.h"

namespace bpfsamp::plan {

// Which tasks to sample. With nothing set, the whole machine.
struct Scope {
  pid_t held_command = 0;  // A child that waits before its exec.
  std::vector<pid_t> pids;
  bool with_children = false;  // Also the descendants that `pids` already have.
  std::string cgroup;
  containers::Selectors selectors;
  CpuList cpus;  // Narrows any of the others.
};

struct Options {
  std::vector<std::string> events;  // Empty: cpu-clock if continuous or without a PMU, else cycles.
  std::vector<std::string> metrics;  // Their events are added.
  events::MachineOptions machine;
  uint64_t frequency = 0;  // At most one of these two.
  uint64_t period = 0;
  query::Request query;
  Scope scope;
  std::string host_root;  // Where the container runtimes' files are.
  size_t max_keys = 200'000;
  // Always on: a low default rate, small tables, rare wake-ups; selectors may match nothing yet.
  bool continuous = false;
  bool names_may_wait = false;    // Windows are only added up, so they may come in any order.
  bool all_source_lines = false;  // Read debug information even where it is costly.
  bool only_native = false;       // No frames of scripts.
  bool expects_scripts = false;   // Else their part of the BPF program is loaded when one is met.
  size_t table_slots = 0;         // Per CPU and event. 0 chooses by the size of the machine.
  size_t ring_bytes = 0;          // Per CPU. Likewise.
};

}  // namespace bpfsamp::plan
