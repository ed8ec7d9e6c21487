#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/perf_open.h"
#include "plan/options.h"
#include "sources/source.h"

namespace bpfsamp::plan {

// How a scope is enforced. Counters follow a cgroup where they can, so that nobody else is
// interrupted. Processes are picked by BPF from counters on every CPU: a task's own counter starts
// each thread at 0, so that short ones are never sampled, and is dropped at a set-user-ID program.
class ScopePlan {
 public:
  // Checks that the processes, the cgroup and the CPUs exist.
  [[nodiscard]] static Result<ScopePlan> of(const Scope& scope,
                                            std::span<const sources::Sampling> samplings);

  [[nodiscard]] bool follows_threads() const { return follows_threads_; }
  // For processes that have too many threads, or start them too fast, to attach to each.
  void use_cpu_counters() { follows_threads_ = false; }
  [[nodiscard]] std::vector<pid_t> list_threads() const;
  // Those of -p, with the descendants that they have now if those are wanted.
  [[nodiscard]] std::vector<pid_t> list_processes() const;
  [[nodiscard]] bool is_of_processes() const { return from_exec() || !scope_.pids.empty(); }
  [[nodiscard]] bool from_exec() const { return scope_.held_command != 0; }
  // The cgroup that counters can follow, or -1.
  [[nodiscard]] int counter_cgroup() const;
  [[nodiscard]] const Scope& wanted() const { return scope_; }
  [[nodiscard]] bool includes_cpu(int cpu) const;

  [[nodiscard]] bool checks_members(const sources::Sampling& sampling) const;
  [[nodiscard]] bool probes_each_process(const sources::Sampling& sampling) const;
  // The cgroup that BPF must check, or -1.
  [[nodiscard]] Result<int> checked_cgroup(const sources::Sampling& sampling) const;

  // The ID of --cgroup, or 0 without one.
  [[nodiscard]] Result<uint64_t> cgroup_id() const;

  [[nodiscard]] std::string describe() const;

 private:
  Scope scope_;
  std::optional<containers::OpenCgroup> cgroup_;
  bool follows_threads_ = false;
  bool follows_cgroup_ = false;
};

}  // namespace bpfsamp::plan
