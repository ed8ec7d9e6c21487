#pragma once

#include <algorithm>
#include <vector>

#include "metrics/selection.h"
#include "plan/options.h"
#include "sources/source.h"

namespace bpfsamp::plan {

// The options, resolved and checked. Nothing is open or loaded yet.
struct Job {
  Options options;
  metrics::Selection metrics;
  query::Plan plan;
  std::vector<sources::Sampling> samplings;
  CpuList cpus;           // Present at the start.
  size_t cpu_limit = 0;   // Above every CPU that could ever be plugged in.
  uint64_t max_rate = 0;  // The kernel's limit at the start.
  uint64_t max_kernel_frames = 0;
  bool may_read_user = false;
  uint64_t seed = 0;

  [[nodiscard]] static Result<Job> make(const Options& options);

  [[nodiscard]] bool names_cgroups() const;
  [[nodiscard]] bool names_addresses() const;
  [[nodiscard]] bool wants_source_lines() const {
    return options.all_source_lines || plan.has(query::Column::Kind::kSrcline);
  }
  [[nodiscard]] bool forces_switches() const;  // To capture vector registers.
  [[nodiscard]] bool has_script_frames() const;
  // The words of query_frame, by index, from which userspace can decide a sample.
  [[nodiscard]] std::vector<uint16_t> operands() const;
  // The words of a record that hold the key or the operands.
  [[nodiscard]] size_t key_area() const {
    return std::max<size_t>(plan.key_words, operands().size());
  }
};

// kernel.perf_event_max_sample_rate, which the kernel lowers when interrupts take too long.
[[nodiscard]] uint64_t kernel_max_rate();

}  // namespace bpfsamp::plan
