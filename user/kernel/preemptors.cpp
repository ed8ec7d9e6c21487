#include "kernel/preemptors.h"

#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <csignal>
#include <system_error>
#include <vector>

#include <bpf/libbpf.h>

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

Result<std::unique_ptr<Preemptors>> Preemptors::start(std::span<const Fd> rings_by_cpu) {
  std::unique_ptr<Preemptors> preemptors(new Preemptors(rings_by_cpu.size()));
  preemptors->stop_ = Fd(eventfd(0, EFD_CLOEXEC));
  if (!preemptors->stop_.valid()) return system_failure("cannot make an eventfd");
  for (const Fd& ring : rings_by_cpu) {
    ring_buffer* reader = ring_buffer__new(ring.get(), ignore_ring_record, nullptr, nullptr);
    if (reader == nullptr) return system_failure("cannot map a ring");
    Preemptor& preemptor = preemptors->preemptors_.emplace_back(Preemptor{
        static_cast<int>(preemptors->preemptors_.size()), ring.get(), {reader, ring_buffer__free}});
    try {
      preemptor.listener = std::thread(&Preemptors::listen, preemptors.get(), std::ref(preemptor));
    } catch (const std::system_error& error) {
      return system_failure("cannot start a thread for each CPU", error.code().value());
    }
  }
  preemptors->starting_.wait();
  return preemptors;
}

void Preemptors::listen(Preemptor& preemptor) {
  sigset_t signals;
  sigfillset(&signals);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  pthread_setname_np(pthread_self(), "bpfsamp-preempt");
  preemptor.pinned = move_to_cpu(preemptor.cpu);
  preemptor.real_time = raise_priority();
  starting_.count_down();

  pollfd waits[] = {{preemptor.fd, POLLIN}, {stop_.get(), POLLIN}};
  while (waits[1].revents == 0) {
    if (poll(waits, std::size(waits), -1) < 0 && errno != EINTR) return;
    ring_buffer__consume(preemptor.reader.get());
    // A CPU that goes offline sends its threads away.
    if (sched_getcpu() != preemptor.cpu) move_to_cpu(preemptor.cpu);
  }
}

void Preemptors::stop() {
  eventfd_write(stop_.get(), 1);
  for (Preemptor& preemptor : preemptors_) {
    if (preemptor.listener.joinable()) preemptor.listener.join();
  }
}

}  // namespace bpfsamp::kernel
