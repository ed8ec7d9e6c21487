#include "kernel/waits.h"

#include <bpf/bpf.h>

#include "base/perf_open.h"
#include "base/time.h"
#include "kernel/counters.h"
#include "kernel/loading.h"

namespace bpfsamp::kernel {

Result<Waits> Waits::prepare(const SamplingObject& object) {
  Waits waits;
  waits.object_ = object;
  waits.control_ = TRY(MappedArray::create("bpfsamp_waits", sizeof(wait_control)));
  waits.control() = {.begin_ns = UINT64_MAX, .end_ns = UINT64_MAX};
  TRY(share_map(object.map("wait_control"), waits.control_.fd()));
  return waits;
}

Status Waits::attach(bool interrupts) {
  interrupts_ = interrupts;
  iterator_ = Fd(bpf_link_create(bpf_program__fd(&sweep_program()), 0, BPF_TRACE_ITER, nullptr));
  if (!iterator_.valid()) return bpf_failure("cannot attach to the kernel's list of tasks", errno);
  for (const int cpu : TRY(online_cpus())) TRY(open_cpu(cpu));
  return {};
}

// Each record wakes the buffer's readers, of which there are none, and that takes an interrupt.
// A buffer that is mapped read-only is overwritten, and so never fills.
Status Waits::open_cpu(int cpu) {
  if (!interrupts_) return {};
  perf_event_attr attr{.type = PERF_TYPE_SOFTWARE,
                       .config = PERF_COUNT_SW_BPF_OUTPUT,
                       .sample_period = 1,
                       .sample_type = PERF_SAMPLE_RAW};
  attr.wakeup_events = 1;
  Fd event = perf_open(attr, {.cpu = cpu});
  if (!event.valid()) return open_failure("bpf-output", attr, errno);
  const size_t bytes = size_t{2} * getpagesize();
  void* start = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, event.get(), 0);
  if (start == MAP_FAILED) return system_failure("cannot map the buffer of a perf event");
  const int fd = event.get();
  interrupters_[cpu] = {std::move(event), {start, [bytes](void* at) { munmap(at, bytes); }}};
  if (bpf_map_update_elem(bpf_map__fd(&object_.map("interrupters")), &cpu, &fd, BPF_ANY) == 0)
    return {};
  return bpf_failure("cannot set up the BPF maps", errno);
}

void Waits::begin(uint64_t time_ns) const { shared_store(control().begin_ns, time_ns); }

void Waits::end(uint64_t time_ns) const {
  shared_store(control().end_ns, std::min<uint64_t>(time_ns, shared_load(control().end_ns)));
}

Status Waits::sweep(Which which, const std::function<void()>& make_room) const {
  constexpr uint64_t kPatienceNs = 20'000'000'000;
  const Fd tasks(bpf_iter_create(iterator_.get()));
  if (!tasks.valid()) return bpf_failure("cannot go through the kernel's list of tasks", errno);
  shared_store(control().is_hurried, 0);
  shared_store(control().only_scripts, which == Which::kOfScripts);
  shared_store(control().locked_process, 0);
  const uint64_t deadline_ns = monotonic_ns() + kPatienceNs;
  for (char nothing = 0; read(tasks.get(), &nothing, 1) < 0;) {
    if (errno != EAGAIN && errno != EINTR)
      return system_failure("cannot go through the kernel's list of tasks");
    make_room();
    shared_store(control().is_hurried, monotonic_ns() > deadline_ns);
  }
  return {};
}

}  // namespace bpfsamp::kernel
