#include "measure.h"

#include <sys/wait.h>

#include <algorithm>
#include <thread>

#include <fmt/format.h>

#include "base/files.h"
#include "base/text.h"
#include "base/time.h"
#include "bpf_usage.h"
#include "support/cgroup.h"
#include "support/paths.h"

namespace bpfsamp::benchmark {
namespace {

using namespace std::chrono_literals;

// The resident memory of the processes in a cgroup, apart from BPF maps. The first of them counts
// with its own peak; the others with what they do not share.
class ResidentPeak {
 public:
  ResidentPeak(std::string cgroup, pid_t first) : cgroup_(std::move(cgroup)), first_(first) {}

  void look(bool at_maps) {
    double others_kib = 0;
    const std::string processes = read_file(cgroup_ + "/cgroup.procs").value_or("");
    for (const std::string_view pid : split(processes, '\n')) {
      const std::string status = read_file(fmt::format("/proc/{}/status", pid)).value_or("");
      if (parse_number(pid) != first_) {
        others_kib += number_after(status, "RssAnon:");
      } else if (const double kib = number_after(status, "VmHWM:"); kib != 0) {
        first_kib_ = kib;
      }
    }
    others_kib_ = std::max(others_kib_, others_kib);
    if (!at_maps) return;
    double maps_kib = 0;
    const std::string smaps = read_file(fmt::format("/proc/{}/smaps", first_)).value_or("");
    for (size_t at = 0; (at = smaps.find(":bpf-map", at + 1)) != std::string::npos;) {
      maps_kib += number_after(smaps.substr(at, 400), "Rss:");
    }
    maps_kib_ = std::max(maps_kib_, maps_kib);
  }
  [[nodiscard]] double kib() const { return first_kib_ + others_kib_ - maps_kib_; }

 private:
  std::string cgroup_;
  pid_t first_;
  double first_kib_ = 0;
  double others_kib_ = 0;
  double maps_kib_ = 0;
};

bool has_ended(pid_t pid) {
  siginfo_t info{};
  return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

test::Outcome checked(test::Outcome outcome, const Tool& tool) {
  if (outcome.status != 0) throw std::runtime_error(tool.name + " failed: " + outcome.err);
  return outcome;
}

Arguments spinning(const Tool& tool, int milliseconds) {
  const std::string spinner = tool.frame_pointers ? "spinner-no-omit" : "spinner-omit";
  return {test::build_path("tools/benchmark/" + spinner), std::to_string(milliseconds),
          std::to_string(sysconf(_SC_NPROCESSORS_ONLN) - 1)};
}

}  // namespace

double number_after(const std::string& text, const std::string& label) {
  const size_t at = text.find(label);
  return at == std::string::npos ? 0 : std::atof(text.c_str() + at + label.size());
}

// The command leaves the tool's cgroup, whose CPU time is then the tool's alone.
Cost measure(const Tool& tool, const Arguments& command) {
  const test::TestCgroup own;
  const test::TestCgroup work;
  const test::TempDir folder;
  // In a file, since bpftrace splits its command at every space.
  Arguments leaving{
      "/bin/sh", folder.write("leave", "echo $$ >" + work.path() + "/cgroup.procs && exec \"$@\"")};
  leaving.insert(leaving.end(), command.begin(), command.end());
  BpfUsage bpf(tool.times_bpf);
  const uint64_t start_ns = monotonic_ns();
  test::Child child(own.inside(tool.run(command.empty() ? command : leaving)));
  ResidentPeak resident(own.path(), child.pid());
  for (uint64_t looks = 0; !has_ended(child.pid()); ++looks) {
    const bool young = monotonic_ns() - start_ns < 600'000'000;
    std::this_thread::sleep_for(young ? 1ms : 10ms);
    resident.look(looks % 100 == 99);
    if (looks % 100 == 99) bpf.look();
  }
  Cost cost{.cpu_seconds = test::cgroup_cpu_seconds(own.path()),
            .peak_mib = (resident.kib() + bpf.peak_map_kib()) / 1024,
            .wall_seconds = static_cast<double>(monotonic_ns() - start_ns) / 1e9,
            .bpf_seconds = bpf.run_seconds()};
  checked(child.wait(), tool);
  if (!tool.report.empty()) {
    const test::Outcome report = checked(test::run(tool.report), tool);
    cost.cpu_seconds += report.cpu_seconds;
    cost.peak_mib = std::max(cost.peak_mib, static_cast<double>(report.peak_rss_kib) / 1024);
  }
  return cost;
}

double interruption_ns(const Tool& tool, int milliseconds) {
  test::Child child(tool.run(spinning(tool, milliseconds)));
  siginfo_t info{};
  waitid(P_PID, child.pid(), &info, WEXITED | WNOWAIT);
  return number_after(checked(child.wait(), tool).out, "spinner:");
}

Cost measure_spinning(const Tool& tool, int milliseconds) {
  return measure(tool, spinning(tool, milliseconds));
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

std::string must_run(const Arguments& call) {
  const test::Outcome outcome = test::run(call);
  if (outcome.status != 0) throw std::runtime_error(call[0] + " failed: " + outcome.err);
  return outcome.out;
}

double fastest_seconds(const Arguments& call, int rounds) {
  return fastest_seconds([&call] { must_run(call); }, rounds);
}

double fastest_seconds(const std::function<void()>& work, int rounds) {
  double fastest = 1e9;
  for (int round = 0; round < rounds; ++round) {
    const uint64_t start_ns = monotonic_ns();
    work();
    fastest = std::min(fastest, static_cast<double>(monotonic_ns() - start_ns) / 1e9);
  }
  return fastest;
}

}  // namespace bpfsamp::benchmark
