#include "plan/scope.h"

#include <sys/stat.h>

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "base/files.h"
#include "base/process_usage.h"
#include "base/text.h"

namespace bpfsamp::plan {
namespace {

// Each thread costs a descriptor per event, and one per CPU for its mapping records.
constexpr size_t kMaxThreadDescriptors = 8192;

Status check_process(pid_t pid) {
  const std::optional<uint64_t> process = ProcessStatus(pid).first("Tgid");
  if (!process)
    return mistake(fmt::format("there is no process {}", pid), "find its ID with ps or pgrep");
  if (*process == static_cast<uint64_t>(pid)) return {};
  return mistake(fmt::format("{} is a thread of process {}", pid, *process),
                 fmt::format("use -p {} --filter 'tid == {}'", *process, pid));
}

// Before Linux 6.2, IBS counts only on whole CPUs.
bool refuses_tasks(const events::Counter& counter) {
  if (counter.driver != events::Counter::Driver::kIbs) return false;
  perf_event_attr attr = counter.attr;
  attr.disabled = 1;
  return !perf_open(attr, {.pid = 0}).valid() && errno == EINVAL;
}

// Cgroups of the v2 hierarchy have no perf_event part until some controller has been enabled.
bool can_count_in(const containers::OpenCgroup& cgroup, int cpu) {
  perf_event_attr attr{.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY};
  attr.disabled = 1;
  return cgroup.has_perf_event &&
         (perf_open(attr, {.pid = cgroup.directory.get(), .cpu = cpu, .is_cgroup = true}).valid() ||
          errno != ENOENT);
}

Unexpected only_in_v2(const std::string& what, const std::string& cgroup) {
  return mistake(
      fmt::format("{} cannot be limited to {}, a cgroup of the v1 hierarchy", what, cgroup),
      "name a cgroup of the v2 hierarchy, or the processes with -p");
}

}  // namespace

Result<ScopePlan> ScopePlan::of(const Scope& scope, std::span<const sources::Sampling> samplings) {
  ScopePlan plan;
  plan.scope_ = scope;
  for (const pid_t pid : scope.pids) TRY(check_process(pid));
  if (!scope.cgroup.empty()) plan.cgroup_ = TRY(containers::open_cgroup(scope.cgroup));
  const CpuList online = TRY(online_cpus());
  for (const int cpu : scope.cpus) {
    if (!std::binary_search(online.begin(), online.end(), cpu)) {
      return mistake(fmt::format("CPU {} is not online", cpu),
                     "choose among " + read_value("/sys/devices/system/cpu/online").value_or(""));
    }
  }
  if (std::ranges::any_of(samplings, [](const sources::Sampling& sampling) {
        return std::ranges::any_of(sampling.event.counters, refuses_tasks);
      })) {
    return plan;
  }
  plan.follows_cgroup_ = plan.cgroup_ && can_count_in(*plan.cgroup_, online.front());
  const auto needs_cpus = [](const sources::Sampling& each) {
    return each.follows_scope() && !each.prefers_threads;
  };
  plan.follows_threads_ = plan.is_of_processes() && !scope.with_children &&
                          std::ranges::any_of(samplings, &sources::Sampling::prefers_threads) &&
                          std::ranges::none_of(samplings, needs_cpus) &&
                          plan.list_threads().size() * online.size() <= kMaxThreadDescriptors;
  return plan;
}

std::vector<pid_t> ScopePlan::list_threads() const {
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

std::vector<pid_t> ScopePlan::list_processes() const {
  std::vector<pid_t> processes = scope_.pids;
  if (!scope_.with_children) return processes;
  std::multimap<pid_t, pid_t> children;
  for (const std::string& name : list_directory("/proc")) {
    const std::optional<uint64_t> pid = parse_number(name);
    if (pid)
      children.emplace(ProcessStatus(static_cast<pid_t>(*pid)).first("PPid").value_or(0), *pid);
  }
  for (size_t i = 0; i < processes.size(); ++i) {
    while (const auto child = children.extract(processes[i])) processes.push_back(child.mapped());
  }
  return processes;
}

int ScopePlan::counter_cgroup() const {
  return follows_cgroup_ && !follows_threads_ ? cgroup_->directory.get() : -1;
}

bool ScopePlan::includes_cpu(int cpu) const {
  return scope_.cpus.empty() || std::binary_search(scope_.cpus.begin(), scope_.cpus.end(), cpu);
}

// The program of a tracepoint or uprobe runs at every hit, whoever its counter follows.
bool ScopePlan::checks_members(const sources::Sampling& sampling) const {
  return is_of_processes() && (!follows_threads_ || !sampling.follows_scope());
}

bool ScopePlan::probes_each_process(const sources::Sampling& sampling) const {
  return sampling.attachment == sources::Attachment::kOnProcesses && !scope_.pids.empty() &&
         !scope_.with_children;
}

Result<int> ScopePlan::checked_cgroup(const sources::Sampling& sampling) const {
  if (!cgroup_ ||
      (counter_cgroup() >= 0 && sampling.follows_scope() && !sampling.needs_whole_cpus()))
    return -1;
  if (cgroup_->is_v2) return cgroup_->directory.get();
  return only_in_v2(fmt::format("'{}'", sampling.event.name), scope_.cgroup);
}

Result<uint64_t> ScopePlan::cgroup_id() const {
  if (!cgroup_) return 0;
  if (!cgroup_->is_v2) return only_in_v2("counts", scope_.cgroup);
  struct stat status{};
  if (fstat(cgroup_->directory.get(), &status) != 0) return system_failure(scope_.cgroup);
  return status.st_ino;
}

std::string ScopePlan::describe() const {
  std::vector<std::string> parts;
  const auto add = [&parts](std::string_view label, const auto& values) {
    if (!values.empty()) parts.push_back(fmt::format("{} {}", label, fmt::join(values, ",")));
  };
  add("pid", scope_.pids);
  if (scope_.with_children) parts.back() += " with children";
  if (cgroup_) parts.push_back("cgroup " + scope_.cgroup);
  add("container", scope_.selectors.containers);
  add("pod", scope_.selectors.pods);
  add("unit", scope_.selectors.units);
  add("CPU", scope_.cpus);
  if (from_exec()) parts.emplace_back("a command");
  return parts.empty() ? "the whole machine" : fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace bpfsamp::plan
