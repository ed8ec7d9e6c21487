#include "serve/daemon.h"

#include <malloc.h>
#include <sys/signalfd.h>

#include <csignal>

#include "base/log.h"
#include "base/time.h"
#include "serve/service.h"

namespace bpfsamp::serve {
namespace {

constexpr uint64_t kLayoutCheckEveryNs = 120'000'000'000;
constexpr uint64_t kLayoutSecondLookNs = 1'000'000'000;

// Before any thread starts, so that all of them inherit the mask.
Result<Fd> catch_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  Fd caught(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!caught.valid()) return system_failure("cannot catch signals");
  return caught;
}

// On a hybrid host, a container that only cgroup v1 knows may start at any time. Its samples would
// go to the runtime's own unit, so that ends the service as it would have prevented its start.
class LayoutWatch {
 public:
  Status check() {
    const uint64_t now = monotonic_ns();
    if (now < next_ns_) return {};
    const Status layout = check_cgroup_layout();
    next_ns_ = now + (layout ? kLayoutCheckEveryNs : kLayoutSecondLookNs);
    // A runtime joins the hierarchies one after another, so one look proves nothing.
    return std::exchange(failed_before_, !layout) ? layout : Status{};
  }

 private:
  uint64_t next_ns_ = 0;
  bool failed_before_ = false;
};

}  // namespace

Status run_daemon(const std::function<Result<Settings>()>& load) {
  const Fd signals = TRY(catch_signals());
  // malloc_trim() cannot give back the top of a thread's own arena.
  mallopt(M_ARENA_MAX, 1);
  Service service;
  const auto configure = [&]() -> Status { return service.apply(TRY(load())); };
  TRY(configure());
  LayoutWatch layout;
  Status status;
  while (status) {
    service.step(signals.get());
    signalfd_siginfo signal{};
    if (read(signals.get(), &signal, sizeof signal) > 0) {
      if (signal.ssi_signo != SIGHUP) break;
      const Status reloaded = configure();
      service.set_config_is_current(reloaded.has_value());
      if (!reloaded) log::error(reloaded.error());
      log::note(reloaded ? "reloaded the configuration" : "keeping the previous configuration");
    }
    if (service.names_containers()) status = layout.check();
  }
  service.flush();
  return status;
}

}  // namespace bpfsamp::serve
