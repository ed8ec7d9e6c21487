#include "base/process_usage.h"

#include <unistd.h>

#include <csignal>
#include <ctime>

#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"

namespace bpfsamp {

uint64_t cpu_time_ns(pid_t pid) {
  clockid_t clock{};
  timespec used{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0) return 0;
  return (static_cast<uint64_t>(used.tv_sec) * 1'000'000'000) + used.tv_nsec;
}

ResidentMemory resident_memory(pid_t pid) {
  const std::string sizes = read_value(fmt::format("/proc/{}/statm", pid)).value_or("");
  const std::vector<std::string_view> pages = split(sizes, ' ');
  if (pages.size() < 3) return {};
  const auto bytes = [&](size_t field) {
    return parse_number(pages[field]).value_or(0) * getpagesize();
  };
  return {bytes(1), bytes(2)};
}

pid_t live_thread(pid_t pid) {
  if (kill(pid, 0) != 0 && errno == ESRCH) return 0;
  if (has_memory(pid)) return pid;
  for (const std::string& name : list_directory(fmt::format("/proc/{}/task", pid))) {
    const auto thread = static_cast<pid_t>(parse_number(name).value_or(0));
    if (thread != pid && has_memory(thread)) return thread;
  }
  return 0;
}

ProcessStatus::ProcessStatus(pid_t pid)
    : text_(read_file(fmt::format("/proc/{}/status", pid)).value_or("")) {}

std::vector<std::string_view> ProcessStatus::values(std::string_view label) const {
  for (const std::string_view line : split(text_, '\n')) {
    if (line.starts_with(label) && line.substr(label.size()).starts_with(":\t"))
      return split(line.substr(label.size() + 2), '\t');
  }
  return {""};
}

std::optional<uint64_t> ProcessStatus::first(std::string_view label) const {
  return parse_number(values(label).front());
}
std::optional<uint64_t> ProcessStatus::last(std::string_view label) const {
  return parse_number(values(label).back());
}
bool ProcessStatus::is_runnable() const { return values("State").front().starts_with('R'); }

}  // namespace bpfsamp
