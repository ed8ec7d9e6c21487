#pragma once

#include <map>
#include <memory>

#include "kernel/maps.h"
#include "kernel/members.h"
#include "kernel/preemptors.h"
#include "plan/job.h"

namespace bpfsamp::kernel {

// Per-CPU sizes shrink as machines grow, so that the total stays moderate.
struct Sizes {
  size_t ring_bytes;   // Per CPU.
  size_t table_slots;  // Per CPU and event.

  explicit Sizes(const plan::Job& job);
};

// The maps that the programs of a query's events share. Only CPUs that are there get memory.
struct QueryMaps {
  Sizes sizes;
  size_t cpu_limit = 0;
  MappedArray state_array;
  Members members;
  MapOfMaps ring_directory;  // By CPU. The preemptors' rings follow at cpu_limit.
  std::map<int, Fd> rings;
  std::unique_ptr<Preemptors> preemptors;  // Null unless an event forces switches.

  [[nodiscard]] static Result<QueryMaps> create(const plan::Job& job, bool with_members);
  [[nodiscard]] Status add_cpus(const CpuList& cpus);

  [[nodiscard]] query_state& state() const { return *state_array.at<query_state>(); }
  [[nodiscard]] size_t bytes() const;
};

}  // namespace bpfsamp::kernel
