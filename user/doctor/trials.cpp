#include "doctor/trials.h"

#include <dlfcn.h>
#include <unistd.h>

#include <chrono>

#include <fmt/format.h>

#include "events/catalog.h"
#include "sampler/sampler.h"

namespace bpfsamp::doctor {
namespace {

using enum Finding::State;

struct Trial {
  std::string topic;
  std::string event;
  std::string by;
  uint64_t period = 0;
  std::string fix_if_silent;
};

// Runs in both modes and makes a system call, so that every event tried has something to count.
void work_until_sampled(const sampler::Sampler& sampler) {
  constexpr std::chrono::seconds kMostWork{1};
  const auto end = std::chrono::steady_clock::now() + kMostWork;
  while (sampler.progress().seen == 0 && std::chrono::steady_clock::now() < end) getppid();
}

std::string uprobe_on_getppid() {
  Dl_info library{};
  dladdr(dlsym(RTLD_DEFAULT, "getppid"), &library);
  return fmt::format("uprobe:{}:getppid", library.dli_fname);
}

Finding run_trial(const Trial& trial) {
  auto sampler = sampler::Sampler::start({.events = {trial.event},
                                          .period = trial.period,
                                          .query = {.by = {trial.by}},
                                          .scope = {.pids = {getpid()}}});
  if (!sampler) return {trial.topic, kLimited, sampler.error().cause, sampler.error().fix};
  work_until_sampled(**sampler);
  (*sampler)->stop();
  if ((*sampler)->take().events.front().samples.counted == 0) {
    return {trial.topic, kLimited, trial.event + " opens, but gave no sample", trial.fix_if_silent};
  }
  return {trial.topic, kOk, fmt::format("sampled {} by {}", trial.event, trial.by)};
}

}  // namespace

Findings try_sampling() {
  const std::string ask_host = "in a virtual machine, have the hypervisor pass the PMU through";
  const std::string try_again = "stop other profilers, and try again";
  Findings findings = {run_trial({"sampling", "cpu-clock", "stack", 0, try_again})};
  if (findings.front().state != kOk) {
    findings.front().state = kFailed;
    return findings;
  }
  findings.push_back(
      run_trial({"tracepoints", "syscalls:sys_enter_getppid", "comm", 1, try_again}));
  findings.push_back(run_trial({"uprobes", uprobe_on_getppid(), "arg0", 1, try_again}));
  if (kHostArch == Arch::kX86) {
    findings.push_back(run_trial({"vector registers", "cpu-clock", "xmm0.u64[0]", 0, try_again}));
  }
  if (!events::has_core_pmu()) return findings;
  findings.push_back(run_trial({"hardware events", "cycles", "comm", 0, ask_host}));
  findings.push_back(run_trial({"precise samples", "cycles:p", "exact", 0, ask_host}));
  findings.push_back(run_trial({"memory samples", "mem-loads", "latency", 1009, ask_host}));
  return findings;
}

}  // namespace bpfsamp::doctor
