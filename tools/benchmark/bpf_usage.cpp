#include "bpf_usage.h"

#include <algorithm>
#include <stdexcept>

#include <bpf/bpf.h>
#include <fmt/core.h>

#include "base/files.h"
#include "measure.h"

namespace bpfsamp::benchmark {
namespace {

double figure_of(const Fd& object, const std::string& label) {
  return number_after(read_file(fmt::format("/proc/self/fdinfo/{}", object.get())).value_or(""),
                      label);
}

}  // namespace

BpfUsage::BpfUsage(bool times_programs)
    : timing_(times_programs ? bpf_enable_stats(BPF_STATS_RUN_TIME) : -1) {
  if (times_programs && !timing_.valid()) throw std::runtime_error("cannot time BPF programs");
  for (uint32_t id = 0; bpf_map_get_next_id(id, &id) == 0;) last_old_map_ = id;
  for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;) last_program_ = id;
}

void BpfUsage::look() {
  double kib = 0;
  for (uint32_t id = last_old_map_; bpf_map_get_next_id(id, &id) == 0;) {
    kib += figure_of(Fd(bpf_map_get_fd_by_id(id)), "memlock:") / 1024;
  }
  peak_map_kib_ = std::max(peak_map_kib_, kib);
  while (timing_.valid() && bpf_prog_get_next_id(last_program_, &last_program_) == 0) {
    programs_.emplace_back(bpf_prog_get_fd_by_id(last_program_));
  }
}

double BpfUsage::run_seconds() const {
  double nanoseconds = 0;
  for (const Fd& program : programs_) nanoseconds += figure_of(program, "run_time_ns:");
  return nanoseconds / 1e9;
}

}  // namespace bpfsamp::benchmark
