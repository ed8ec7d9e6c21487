#pragma once

#include <sys/signalfd.h>
#include <sys/types.h>

#include <string_view>

#include "base/result.h"

// What systemd hears from the daemon.
namespace bpfsamp::serve {

// As sd_notify(3) with READY=1 and a line for `systemctl status`. Does nothing outside a unit.
void report_ready(std::string_view status);

// SIGHUP has no answer, and so `systemctl reload` could never fail. This signal is queued instead,
// and the daemon sends it back with the outcome.
[[nodiscard]] int reload_signal();
// Has the daemon `pid` reload, and waits until it has.
[[nodiscard]] Status request_reload(pid_t pid);
// Does nothing unless the signal came from request_reload().
void answer_reload(const signalfd_siginfo& request, const Status& outcome);

}  // namespace bpfsamp::serve
