#pragma once

#include <absl/container/flat_hash_map.h>

#include "bpfsamp/caches.h"
#include "bpfsamp/query_frame.h"
#include "host/host.h"
#include "plan/job.h"

namespace bpfsamp::collect {

// Answers the name tests of a query, and caches each answer in the kernel.
class VerdictCache {
 public:
  struct CodeVerdict {
    uint32_t bits;
    bool may_change = false;
  };

  // All must outlive it.
  VerdictCache(const plan::Job& job, query_state& kernel, host::Host& host)
      : job_(job), kernel_(kernel), host_(host) {}

  // Sets the verdicts on the names that the sample itself spells out.
  void judge_texts(query_frame& frame);
  uint32_t judge_cgroup(uint64_t id, containers::Directory& cgroups);
  // `script` is the place in a script that it counts as too, or 0.
  CodeVerdict judge_code(uint64_t code, uint64_t script = 0);

 private:
  uint32_t judge_comm(uint64_t low, uint64_t high);
  [[nodiscard]] std::vector<std::string> function_names(const binary::CodeFilePtr& file,
                                                        uint64_t offset) const;
  uint32_t remember_name(input subject, uint64_t low, uint64_t high, uint32_t verdict);

  const plan::Job& job_;
  query_state& kernel_;
  host::Host& host_;
  absl::flat_hash_map<const __u64*, uint64_t> judged_cgroups_;  // By their places in the kernel.
};

}  // namespace bpfsamp::collect
