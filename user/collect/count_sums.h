#pragma once

#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "plan/count_job.h"
#include "profile/profile.h"

namespace bpfsamp::collect {

// What each owner has counted in one window. It does no I/O.
class CountSums {
 public:
  // `job` must outlive it.
  explicit CountSums(const plan::CountJob& job) : job_(&job) {}

  void add(int cpu, const count_owner& owner, std::span<const count_value> values);
  [[nodiscard]] size_t size() const { return sums_.size(); }
  [[nodiscard]] std::vector<uint64_t> cgroups() const;
  // `events` describes the job's, and `names` has all of cgroups().
  [[nodiscard]] profile::Profile finish(
      std::vector<profile::EventProfile> events,
      const absl::flat_hash_map<uint64_t, containers::Names>& names) const;

 private:
  struct Owner {
    count_owner task;
    int cpu;

    [[nodiscard]] auto tie() const {
      return std::tie(task.kind, task.cgroup, task.pid, task.tid, task.name[0], task.name[1], cpu);
    }
    bool operator==(const Owner& other) const { return tie() == other.tie(); }
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash,
                              const Owner& owner) {  // NOLINT(readability-identifier-naming)
      return Hash::combine(std::move(hash), owner.tie());
    }
  };
  using Values = std::vector<count_value>;

  [[nodiscard]] std::vector<std::string> key_of(const Owner& owner,
                                                const containers::Names& names) const;

  const plan::CountJob* job_;
  absl::flat_hash_map<Owner, Values> sums_;
};

}  // namespace bpfsamp::collect
