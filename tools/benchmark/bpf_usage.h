#pragma once

#include <cstdint>
#include <vector>

#include "base/fd.h"

namespace bpfsamp::benchmark {

// The BPF maps and programs that are made after it. On an idle machine, those are one tool's.
class BpfUsage {
 public:
  // Timing makes each run of a program a little slower.
  explicit BpfUsage(bool times_programs);

  // Holds the programs, so that their statistics outlast the tool.
  void look();
  [[nodiscard]] double peak_map_kib() const { return peak_map_kib_; }
  [[nodiscard]] double run_seconds() const;

 private:
  Fd timing_;
  uint32_t last_old_map_ = 0;
  uint32_t last_program_ = 0;
  std::vector<Fd> programs_;
  double peak_map_kib_ = 0;
};

}  // namespace bpfsamp::benchmark
