#pragma once

#include "bpfsamp/caches.h"
#include "host/containers/directory.h"
#include "plan/job.h"
#include "symbols/symbolizer.h"

namespace bpfsamp::collect {

// Answers the name tests of a query, and caches each answer in the kernel.
class VerdictCache {
 public:
  VerdictCache(const plan::Job& job, caches& kernel, symbols::Symbolizer& symbolizer)
      : job_(job), kernel_(kernel), symbolizer_(symbolizer) {}

  uint32_t judge_comm(uint64_t low, uint64_t high);
  uint32_t judge_cgroup(uint64_t id, const containers::Names& names);
  // `file` is null unless `code` is in a file.
  uint32_t judge_code(uint64_t code, const binary::CodeFile* file);

 private:
  uint32_t remember(input subject, uint64_t low, uint64_t high, uint32_t verdict);

  const plan::Job& job_;
  caches& kernel_;
  symbols::Symbolizer& symbolizer_;
  uint32_t evictions_ = 0;
};

// One of the names of a cgroup.
[[nodiscard]] const std::string& cgroup_name(const containers::Names& names, query::Name which);

}  // namespace bpfsamp::collect
