#include "kernel/counters.h"

#include <sys/ioctl.h>

#include <algorithm>

#include <bpf/bpf.h>
#include <fmt/core.h>

#include "base/process_usage.h"

namespace bpfsamp::kernel {
namespace {

std::string open_fix(const perf_event_attr& attr, int error_number) {
  const bool breakpoint = attr.type == PERF_TYPE_BREAKPOINT;
  switch (error_number) {
    case EACCES:
    case EPERM:
      return "run as root, with sudo; bpfsamp doctor has the details";
    case ENOSPC:
      return breakpoint ? "the CPU has few breakpoint registers, four on x86: use fewer" : "";
    case EBUSY:
      return "another tool holds the PMU for itself: stop that tool";
    case ENOENT:
    case ENODEV:
    case EOPNOTSUPP:
    case EINVAL:
      if (breakpoint) return "align the address to the length; x86 watches rw, w or x, but not r";
      if (attr.precise_ip > 0) return "this machine cannot sample it so precisely: try fewer :p";
      return "this machine cannot sample it, or not in this group; bpfsamp list shows what it can";
    default:
      return {};
  }
}

const events::Event& first_in_braces(const plan::Job& job, const events::Event& event) {
  if (event.group < 0) return event;
  const auto group_of = [](const sources::Sampling& each) { return each.event.group; };
  return std::ranges::find(job.samplings, event.group, group_of)->event;
}

void add_reading(Reading& sum, const Reading& reading) {
  sum.value += reading.value;
  sum.enabled_ns += reading.enabled_ns;
  sum.running_ns += reading.running_ns;
}

}  // namespace

Unexpected open_failure(const std::string& name, const perf_event_attr& attr, int error_number) {
  Error error =
      system_failure(fmt::format("cannot open the event '{}'", name), error_number).value();
  if (std::string fix = open_fix(attr, error_number); !fix.empty()) error.fix = std::move(fix);
  error.is_unsupported = error_number == ENOENT || error_number == ENODEV ||
                         error_number == EOPNOTSUPP || error_number == EINVAL;
  return Unexpected(std::move(error));
}

Counters::Counters(const plan::Job& job, const plan::ScopePlan& scope, std::vector<int> programs)
    : job_(job), scope_(scope), programs_(std::move(programs)), retired_(programs_.size()) {}

Status Counters::open(std::span<const pid_t> threads) {
  open_.clear();
  for (size_t event = 0; event < programs_.size(); ++event) {
    if (!job_.samplings[event].follows_scope()) TRY(open_everywhere(event));
  }
  if (!scope_.follows_threads()) {
    const CpuList online = TRY(online_cpus());
    for (const int cpu : online) TRY(open_cpu(cpu));
    return {};
  }
  for (const pid_t thread : threads) {
    const Status opened = open_on_scope({.pid = thread});
    if (!opened && opened.error().error_number != ESRCH) return opened;
  }
  return {};
}

Status Counters::open_cpu(int cpu) {
  if (!scope_.includes_cpu(cpu)) return {};
  const int cgroup = scope_.counter_cgroup();
  return open_on_scope({.pid = cgroup, .cpu = cpu, .is_cgroup = cgroup >= 0});
}

Status Counters::open_on_scope(PerfTarget target) {
  for (size_t index = 0; index < programs_.size(); ++index) {
    const events::Event& event = job_.samplings[index].event;
    if (!job_.samplings[index].follows_scope()) continue;
    const PerfTarget own =
        job_.samplings[index].needs_whole_cpus() ? PerfTarget{.cpu = target.cpu} : target;
    for (size_t counter = 0; counter < event.counters.size(); ++counter) {
      if (target.cpu >= 0 && !sources::counts_on(event.counters[counter], target.cpu)) continue;
      TRY(open_one(index, counter, own));
    }
  }
  return {};
}

Status Counters::open_everywhere(size_t event) {
  if (job_.samplings[event].attachment == sources::Attachment::kOnHooks) return {};
  const events::Event& traced = job_.samplings[event].event;
  for (size_t counter = 0; counter < traced.counters.size(); ++counter) {
    if (scope_.probes_each_process(job_.samplings[event])) {
      for (const pid_t pid : scope_.wanted().pids) TRY(open_on_process(event, counter, pid));
    } else {
      TRY(open_one(event, counter, {.cpu = TRY(online_cpus()).front()}));
    }
  }
  return {};
}

template <typename Predicate>
void Counters::retire(Predicate is_retired) {
  std::erase_if(open_, [&](const Open& counter) {
    if (!is_retired(counter)) return false;
    add_reading(retired_[counter.event], read(counter));
    return true;
  });
}

// The kernel knows a probe's process by one thread, and the main one may have ended.
Status Counters::open_on_process(size_t event, size_t counter, pid_t process) {
  const pid_t thread = live_thread(process);
  TRY(open_one(event, counter, {.pid = thread != 0 ? thread : process}));
  open_.back().process = process;
  return {};
}

bool Counters::is_bound_to_threads() const {
  return std::ranges::any_of(open_, [](const Open& counter) { return counter.process != 0; });
}

bool Counters::follow_live_threads() {
  std::vector<std::tuple<size_t, size_t, pid_t>> orphans;
  retire([&orphans](const Open& counter) {
    if (counter.process == 0 || has_memory(counter.target.pid)) return false;
    orphans.emplace_back(counter.event, counter.counter, counter.process);
    return true;
  });
  const size_t first = open_.size();
  // It fails if the whole process has ended.
  for (const auto& [event, counter, process] : orphans)
    std::ignore = open_on_process(event, counter, process);
  control(std::span(open_).subspan(first), PERF_EVENT_IOC_ENABLE);
  return open_.size() > first;
}

Status Counters::open_one(size_t event, size_t counter, PerfTarget target) {
  const events::Event& described = job_.samplings[event].event;
  const events::Counter& wanted = described.counters[counter];
  const bool inherit = job_.samplings[event].follows_scope() && scope_.follows_threads();
  const auto open_sampling = [&](const perf_event_attr& attr, const Fd& leader) {
    sources::SimdAttr request = job_.samplings[event].vectors.request(attr);
    request.attr.inherit = inherit;
    request.attr.disabled = 1;
    request.attr.enable_on_exec = inherit && scope_.from_exec();
    return perf_open(request.attr, target, leader.get());
  };
  const auto open_auxiliary = [&](const Fd& leader) -> Result<Fd> {
    sources::SimdAttr request = sources::VectorSampling().request(*wanted.leader);
    request.attr.disabled = !leader.valid();
    request.attr.pinned = request.attr.exclusive = 0;
    Fd fd = perf_open(request.attr, target, leader.get());
    if (!fd.valid()) return open_failure(described.name, request.attr, errno);
    return fd;
  };

  Open opened{event, counter, target};
  perf_event_attr attr = wanted.attr;
  if (wanted.leader) {
    opened.auxiliary = TRY(open_auxiliary({}));
  } else {
    const perf_event_attr& first = first_in_braces(job_, described).counters.front().attr;
    attr.pinned |= first.pinned;
    attr.exclusive |= first.exclusive;
  }
  opened.fd = open_sampling(attr, opened.auxiliary);
  while (!opened.fd.valid() && wanted.highest_precision &&
         attr.precise_ip > (wanted.needs_precision ? 1 : 0)) {
    --attr.precise_ip;
    opened.fd = open_sampling(attr, opened.auxiliary);
  }
  if (!opened.fd.valid()) return open_failure(described.name, attr, errno);
  if (wanted.leader) {
    // It must come first only to pass the driver's check. Closing it makes the other one a leader.
    opened.auxiliary = {};
    opened.auxiliary = TRY(open_auxiliary(opened.fd));
  }
  if (job_.samplings[event].has_cookies) {
    bpf_link_create_opts options{.sz = sizeof options};
    options.perf_event.bpf_cookie = wanted.cookie;
    opened.link = Fd(bpf_link_create(programs_[event], opened.fd.get(), BPF_PERF_EVENT, &options));
  }
  if (job_.samplings[event].has_cookies
          ? !opened.link.valid()
          : ioctl(opened.fd.get(), PERF_EVENT_IOC_SET_BPF, programs_[event]) != 0) {
    return system_failure(fmt::format("cannot attach the BPF program to '{}'", described.name));
  }
  open_.push_back(std::move(opened));
  return {};
}

void Counters::control(std::span<const Open> counters, unsigned long request) const {
  for (const Open& counter : counters) {
    const bool waits_for_exec = scope_.follows_threads() && scope_.from_exec() &&
                                job_.samplings[counter.event].follows_scope();
    if (!waits_for_exec || request != PERF_EVENT_IOC_ENABLE) ioctl(counter.fd.get(), request, 0);
  }
}

void Counters::enable() { control(open_, PERF_EVENT_IOC_ENABLE); }

Status Counters::reopen_cpu(int cpu) {
  if (scope_.follows_threads()) return {};
  retire([&](const Open& counter) {
    return counter.target.cpu == cpu && job_.samplings[counter.event].follows_scope();
  });
  const size_t first = open_.size();
  const Status opened = open_cpu(cpu);
  control(std::span(open_).subspan(first), PERF_EVENT_IOC_ENABLE);
  return opened;
}

void Counters::close() {
  control(open_, PERF_EVENT_IOC_DISABLE);
  retire([](const Open& /*counter*/) { return true; });
}

Reading Counters::read(const Open& counter) const {
  Reading reading;
  if (::read(counter.fd.get(), &reading, sizeof reading) != sizeof reading) return {};
  return reading;
}

Reading Counters::read(size_t event) const {
  Reading sum = retired_[event];
  for (const Open& counter : open_) {
    if (counter.event == event) add_reading(sum, read(counter));
  }
  return sum;
}

}  // namespace bpfsamp::kernel
