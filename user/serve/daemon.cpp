#include "serve/daemon.h"

#include <malloc.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

#include "base/log.h"
#include "base/time.h"
#include "serve/service.h"
#include "serve/service_manager.h"

namespace bpfsamp::serve {
namespace {

constexpr uint64_t kLayoutCheckEveryNs = 120'000'000'000;
constexpr uint64_t kLayoutSecondLookNs = 1'000'000'000;

// Before any thread starts, so that all of them inherit the mask.
Result<Fd> catch_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGHUP, SIGINT, SIGTERM, SIGALRM, reload_signal()})
    sigaddset(&signals, number);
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

// Gives the service its settings, and again whenever they may have changed.
class Configurer {
 public:
  Configurer(Service& service, const LoadSettings& load) : service_(service), load_(load) {}

  Status start() {
    Status status = configure();
    if (status) report_ready(kServing);
    // Starting again will not give this host what it lacks, and the exit status tells systemd so.
    if (!status && status.error().is_unsupported) status.error().kind = Error::Kind::kMistake;
    return status;
  }

  Status reload() {
    Status status = configure();
    service_.set_config_is_current(status.has_value());
    if (!status) log::error(status.error());
    report_ready(status ? kServing : "The reload failed: " + status.error().cause);
    log::note(status ? "reloaded the configuration" : "keeping the previous configuration");
    return status;
  }

  void follow_files() {
    const uint64_t now = monotonic_ns();
    if (now < next_look_ns_) return;
    next_look_ns_ = now + kLookEveryNs;
    const WatchedFiles::State state = files_.look();
    if (state == WatchedFiles::State::kChanging) alarm(1);  // Wakes the loop for the next look.
    if (state == WatchedFiles::State::kChanged) std::ignore = reload();
  }

 private:
  static constexpr char kServing[] = "Serving";
  static constexpr uint64_t kLookEveryNs = 1'000'000'000;

  Status configure() {
    files_ = {};
    return service_.apply(TRY(load_(files_)));
  }

  Service& service_;
  const LoadSettings& load_;
  WatchedFiles files_;
  uint64_t next_look_ns_ = 0;
};

}  // namespace

Status run_daemon(const LoadSettings& load) {
  const Fd signals = TRY(catch_signals());
  // malloc_trim() cannot give back the top of a thread's own arena.
  mallopt(M_ARENA_MAX, 1);
  Service service;
  Configurer configurer(service, load);
  TRY(configurer.start());
  LayoutWatch layout;
  Status status;
  while (status) {
    service.step(signals.get());
    signalfd_siginfo signal{};
    if (read(signals.get(), &signal, sizeof signal) > 0 && signal.ssi_signo != SIGALRM) {
      if (signal.ssi_signo == SIGINT || signal.ssi_signo == SIGTERM) break;
      answer_reload(signal, configurer.reload());
    }
    configurer.follow_files();
    if (service.names_containers()) status = layout.check();
  }
  service.flush();
  return status;
}

}  // namespace bpfsamp::serve
