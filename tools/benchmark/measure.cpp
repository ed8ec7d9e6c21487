#include "measure.h"

#include <sys/wait.h>

#include <algorithm>
#include <ctime>
#include <map>
#include <thread>

#include <fmt/format.h>

#include "base/files.h"
#include "base/text.h"
#include "base/time.h"
#include "support/paths.h"

namespace bpfsamp::benchmark {
namespace {

using namespace std::chrono_literals;

double number_after(const std::string& text, const std::string& label) {
  const size_t at = text.find(label);
  return at == std::string::npos ? 0 : std::atof(text.c_str() + at + label.size());
}

// A ring is mapped twice, and other maps not at all; this is what to add to the resident size.
double map_correction_kib(pid_t pid) {
  std::map<double, double> sizes;
  const std::string folder = fmt::format("/proc/{}/fdinfo/", pid);
  for (const std::string& fd : list_directory(folder)) {
    const std::string info = read_file(folder + fd).value_or("");
    if (info.find("map_type:") == std::string::npos) continue;
    sizes[number_after(info, "map_id:")] = number_after(info, "memlock:") / 1024;
  }
  double correction = 0;
  for (const auto& [id, kib] : sizes) correction += kib;
  const std::string smaps = read_file(fmt::format("/proc/{}/smaps", pid)).value_or("");
  for (size_t at = 0; (at = smaps.find(":bpf-map", at + 1)) != std::string::npos;) {
    correction -= number_after(smaps.substr(at, 400), "Rss:");
  }
  return correction;
}

bool has_ended(pid_t pid) {
  siginfo_t info{};
  return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

test::Outcome checked(test::Outcome outcome, const Tool& tool) {
  if (outcome.status != 0) throw std::runtime_error(tool.name + " failed: " + outcome.err);
  return outcome;
}

}  // namespace

double own_cpu_seconds(pid_t pid) {
  clockid_t clock{};
  timespec used{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0) {
    throw std::runtime_error("cannot read a tool's CPU time");
  }
  return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
}

Cost measure(const Tool& tool, const Arguments& command) {
  const uint64_t start_ns = monotonic_ns();
  test::Child child(tool.run(command));
  // Follows the tool's own peak, since wait4's would include the command's.
  double peak_kib = 0;
  double correction_kib = 0;
  for (uint64_t looks = 0; !has_ended(child.pid()); ++looks) {
    const bool young = monotonic_ns() - start_ns < 600'000'000;
    std::this_thread::sleep_for(young ? 1ms : 10ms);
    if (looks % 100 == 99) {
      if (const double kib = map_correction_kib(child.pid()); kib != 0) correction_kib = kib;
    }
    const std::string status = read_file(fmt::format("/proc/{}/status", child.pid())).value_or("");
    if (const double kib = number_after(status, "VmHWM:"); kib != 0) peak_kib = kib;
  }
  Cost cost{.cpu_seconds = own_cpu_seconds(child.pid()),
            .peak_mib = (peak_kib + correction_kib) / 1024,
            .wall_seconds = static_cast<double>(monotonic_ns() - start_ns) / 1e9};
  cost.interruption_ns = number_after(checked(child.wait(), tool).out, "spinner:");
  if (!tool.report.empty()) {
    const test::Outcome report = checked(test::run(tool.report), tool);
    cost.cpu_seconds += report.cpu_seconds;
    cost.peak_mib = std::max(cost.peak_mib, static_cast<double>(report.peak_rss_kib) / 1024);
  }
  return cost;
}

Cost measure_spinning(const Tool& tool, int milliseconds) {
  const std::string spinner = tool.frame_pointers ? "spinner-no-omit" : "spinner-omit";
  return measure(tool,
                 {test::build_path("tools/benchmark/" + spinner), std::to_string(milliseconds),
                  std::to_string(sysconf(_SC_NPROCESSORS_ONLN) - 1)});
}

double median_wall_seconds(const Tool& tool, const Arguments& command, int rounds) {
  std::vector<double> seconds;
  for (int round = 0; round < rounds; ++round) {
    const uint64_t start_ns = monotonic_ns();
    test::Child child(tool.run(command));
    siginfo_t info{};
    waitid(P_PID, child.pid(), &info, WEXITED | WNOWAIT);
    seconds.push_back(static_cast<double>(monotonic_ns() - start_ns) / 1e9);
    checked(child.wait(), tool);
    std::this_thread::sleep_for(20ms);
  }
  return quantile(seconds, 0.5);
}

double quantile(std::vector<double> values, double fraction) {
  std::sort(values.begin(), values.end());
  return values.at(static_cast<size_t>(fraction * static_cast<double>(values.size() - 1)));
}

}  // namespace bpfsamp::benchmark
