#include "sampler/reach.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/files.h"
#include "base/text.h"

namespace bpfsamp::sampler {
namespace {

// Each thread costs a descriptor per event, and one per CPU for its mapping records.
constexpr size_t kMaxThreadDescriptors = 8192;

Status check_process(pid_t pid) {
  const std::string status = read_file(fmt::format("/proc/{}/status", pid)).value_or("");
  for (const std::string_view line : split(status, '\n')) {
    if (!line.starts_with("Tgid:")) continue;
    const uint64_t process = parse_number(line.substr(5)).value_or(0);
    if (process == static_cast<uint64_t>(pid)) return {};
    return mistake(fmt::format("{} is a thread of process {}", pid, process),
                   fmt::format("use -p {} --filter 'tid == {}'", process, pid));
  }
  return mistake(fmt::format("there is no process {}", pid), "find its ID with ps or pgrep");
}

}  // namespace

Result<Reach> Reach::of(const Scope& scope) {
  Reach reach;
  reach.scope_ = scope;
  for (const pid_t pid : scope.pids) TRY(check_process(pid));
  if (!scope.cgroup.empty()) reach.cgroup_ = TRY(containers::open_cgroup(scope.cgroup));
  const CpuList online = TRY(online_cpus());
  for (const int cpu : scope.cpus) {
    if (!std::binary_search(online.begin(), online.end(), cpu)) {
      return mistake(fmt::format("CPU {} is not online", cpu),
                     "choose among " + read_value("/sys/devices/system/cpu/online").value_or(""));
    }
  }
  reach.follows_threads_ =
      reach.from_exec() ||
      (!scope.pids.empty() && reach.list_threads().size() * online.size() <= kMaxThreadDescriptors);
  return reach;
}

std::vector<pid_t> Reach::list_threads() const {
  if (from_exec()) return {scope_.held_command};
  std::vector<pid_t> threads;
  for (const pid_t pid : scope_.pids) {
    for (const std::string& name : list_directory(fmt::format("/proc/{}/task", pid))) {
      threads.push_back(static_cast<pid_t>(parse_number(name).value()));
    }
  }
  std::sort(threads.begin(), threads.end());
  threads.erase(std::unique(threads.begin(), threads.end()), threads.end());
  return threads;
}

int Reach::counter_cgroup() const {
  return cgroup_ && cgroup_->has_perf_event && !follows_threads_ ? cgroup_->directory.get() : -1;
}

bool Reach::includes_cpu(int cpu) const {
  return scope_.cpus.empty() || std::binary_search(scope_.cpus.begin(), scope_.cpus.end(), cpu);
}

// The program of a tracepoint or uprobe runs at every hit, whoever its counter follows.
bool Reach::checks_members(const events::Event& event) const {
  return (from_exec() || !scope_.pids.empty()) &&
         (!follows_threads_ || event.hook != events::Hook::kOverflow);
}

Result<int> Reach::checked_cgroup(const events::Event& event) const {
  if (!cgroup_ || (counter_cgroup() >= 0 && event.hook == events::Hook::kOverflow)) return -1;
  if (cgroup_->is_v2) return cgroup_->directory.get();
  return mistake(fmt::format("'{}' cannot be limited to {}, a cgroup of the v1 hierarchy",
                             event.name, scope_.cgroup),
                 "name a cgroup of the v2 hierarchy, or the processes with -p");
}

std::string Reach::describe() const {
  std::vector<std::string> parts;
  const auto add = [&parts](std::string_view label, const auto& values) {
    if (!values.empty()) parts.push_back(fmt::format("{} {}", label, fmt::join(values, ",")));
  };
  add("pid", scope_.pids);
  if (cgroup_) parts.push_back("cgroup " + scope_.cgroup);
  add("container", scope_.selectors.containers);
  add("pod", scope_.selectors.pods);
  add("unit", scope_.selectors.units);
  add("CPU", scope_.cpus);
  if (from_exec()) parts.emplace_back("a command");
  return parts.empty() ? "the whole machine" : fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace bpfsamp::sampler
