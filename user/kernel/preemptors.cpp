#include "kernel/preemptors.h"

#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <system_error>
#include <vector>

#include <bpf/libbpf.h>

#include "base/threads.h"
#include "kernel/maps.h"

namespace bpfsamp::kernel {
namespace {

bool move_to_cpu(int cpu) {
  std::vector<unsigned long> mask(cpu / 64 + 1);
  mask.back() = 1UL << (cpu % 64);
  return syscall(SYS_sched_setaffinity, 0, mask.size() * 8, mask.data()) == 0;
}

// The lowest real-time priority, so that real-time work is never held up. Failing that, the
// shortest time slice, which newer schedulers let preempt at once.
bool raise_priority() {
  struct {
    uint32_t size = sizeof *this;
    uint32_t policy = SCHED_FIFO;
    uint64_t flags = 0;
    int32_t nice = 0;
    uint32_t priority = 1;
    uint64_t slice_ns = 0;
    uint64_t deadline_and_period[2] = {};
  } wanted;
  if (syscall(SYS_sched_setattr, 0, &wanted, 0) == 0) return true;
  setpriority(PRIO_PROCESS, gettid(), PRIO_MIN);
  wanted = {.policy = SCHED_OTHER,
            .nice = getpriority(PRIO_PROCESS, gettid()),
            .priority = 0,
            .slice_ns = 100'000};
  syscall(SYS_sched_setattr, 0, &wanted, 0);
  return false;
}

int ignore_ring_record(void* /*context*/, void* /*data*/, size_t /*size*/) { return 0; }

}  // namespace

Result<std::unique_ptr<Preemptors>> Preemptors::create() {
  std::unique_ptr<Preemptors> preemptors(new Preemptors);
  preemptors->stop_ = Fd(eventfd(0, EFD_CLOEXEC));
  if (!preemptors->stop_.valid()) return system_failure("cannot make an eventfd");
  return preemptors;
}

Result<int> Preemptors::add(int cpu) {
  if (preemptors_.contains(cpu)) return preemptors_.at(cpu).ring.get();
  Fd ring = TRY(create_ring("bpfsamp_preempt", getpagesize()));
  ring_buffer* reader = ring_buffer__new(ring.get(), ignore_ring_record, nullptr, nullptr);
  if (reader == nullptr) return system_failure("cannot map a ring");
  Preemptor& added =
      preemptors_.emplace(cpu, Preemptor{std::move(ring), {reader, ring_buffer__free}})
          .first->second;
  std::promise<void> ready;
  const std::future<void> started = ready.get_future();
  try {
    added.listener = std::thread(&Preemptors::listen, this, cpu, std::ref(added), std::move(ready));
  } catch (const std::system_error& error) {
    preemptors_.erase(cpu);
    return system_failure("cannot start a thread for each CPU", error.code().value());
  }
  started.wait();
  if (!added.real_time) has_real_time_priority_ = false;
  return added.ring.get();
}

void Preemptors::listen(int cpu, Preemptor& preemptor, std::promise<void> ready) {
  become_background_thread("bpfsamp-preempt");
  preemptor.pinned = move_to_cpu(cpu);
  preemptor.real_time = raise_priority();
  ready.set_value();

  pollfd waits[] = {{preemptor.ring.get(), POLLIN}, {stop_.get(), POLLIN}};
  while (waits[1].revents == 0) {
    if (poll(waits, std::size(waits), -1) < 0 && errno != EINTR) return;
    ring_buffer__consume(preemptor.reader.get());
    // A CPU that goes offline sends its threads away.
    if (sched_getcpu() != cpu) move_to_cpu(cpu);
  }
}

void Preemptors::stop() {
  eventfd_write(stop_.get(), 1);
  for (auto& [cpu, preemptor] : preemptors_) {
    if (preemptor.listener.joinable()) preemptor.listener.join();
  }
}

}  // namespace bpfsamp::kernel
