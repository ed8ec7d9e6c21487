#include "serve/own_cost.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/files.h"
#include "base/process_usage.h"
#include "base/version.h"
#include "binary/elf_file.h"

namespace bpfsamp::serve {
namespace {

// Tells apart two builds of one version.
std::string own_build_id() {
  const auto elf = binary::ElfFile::adopt(Fd(open("/proc/self/exe", O_RDONLY | O_CLOEXEC)));
  return elf ? elf->build_id() : "";
}

}  // namespace

void write_process_metrics(exporting::MetricsPage& page, uint64_t start_unix_ns,
                           const sampler::Shared::Cost& shared) {
  constexpr auto kGauge = prometheus::MetricType::Gauge;
  static const std::string kBuildId = own_build_id();
  page.add({"bpfsamp_build_info", "Always 1. The labels tell which binary runs.", kGauge},
           {{"build_id", kBuildId}, {"version", version()}}, 1);
  page.add({"process_cpu_seconds_total", "User and system time."}, {},
           (cpu_time_ns(getpid()) + shared.helper_cpu_ns) / 1e9);
  page.add({"process_start_time_seconds", "Start time since the Unix epoch.", kGauge}, {},
           start_unix_ns / 1e9);
  page.add({"process_resident_memory_bytes", "Resident memory, with the mapped BPF maps.", kGauge},
           {}, resident_memory(getpid()).bytes + shared.helper_bytes);
  page.add({"process_open_fds", "Open file descriptors.", kGauge}, {},
           list_directory("/proc/self/fd").size());
}

}  // namespace bpfsamp::serve
