#include "serve/own_cost.h"

#include <unistd.h>

#include <ctime>

#include "base/files.h"
#include "base/text.h"

namespace bpfsamp::serve {

void write_process_metrics(exporting::MetricsPage& page, uint64_t start_unix_ns) {
  constexpr auto kGauge = prometheus::MetricType::Gauge;
  timespec cpu{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
  page.add({"process_cpu_seconds_total", "User and system time."}, {},
           cpu.tv_sec + cpu.tv_nsec / 1e9);
  page.add({"process_start_time_seconds", "Start time since the Unix epoch.", kGauge}, {},
           start_unix_ns / 1e9);
  const std::string sizes = read_value("/proc/self/statm").value_or("");
  if (const std::vector<std::string_view> pages = split(sizes, ' '); pages.size() > 1) {
    page.add(
        {"process_resident_memory_bytes", "Resident memory, with the mapped BPF maps.", kGauge}, {},
        parse_number(pages[1]).value_or(0) * getpagesize());
  }
  page.add({"process_open_fds", "Open file descriptors.", kGauge}, {},
           list_directory("/proc/self/fd").size());
}

}  // namespace bpfsamp::serve
