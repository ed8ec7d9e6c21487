#include "serve/service_manager.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include <fmt/core.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"

namespace bpfsamp::serve {

void report_ready(std::string_view status) {
  const char* const path = getenv("NOTIFY_SOCKET");
  if (path == nullptr) return;
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t size = std::string_view(path).copy(address.sun_path, sizeof address.sun_path);
  if (path[0] == '@') address.sun_path[0] = '\0';  // The abstract namespace.
  constexpr size_t kMaxStatusBytes = 1000;         // systemd drops a message of over a page.
  const std::string message =
      "READY=1\nSTATUS=" + valid_utf8(printable(status).substr(0, kMaxStatusBytes));
  const Fd sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (sendto(sender.get(), message.data(), message.size(), 0, reinterpret_cast<sockaddr*>(&address),
             offsetof(sockaddr_un, sun_path) + size) < 0) {
    log::warning(system_failure("cannot notify systemd").value().cause);
  }
}

int reload_signal() { return SIGRTMIN; }

Status request_reload(pid_t pid) {
  const std::string operation = fmt::format("cannot ask process {} to reload", pid);
  const Fd daemon(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!daemon.valid()) return system_failure(operation);
  // The signal would end any other program.
  const std::string command = read_file(fmt::format("/proc/{}/cmdline", pid)).value_or("");
  const std::vector<std::string_view> words = split(command, '\0');
  if (words.size() < 2 || words[1] != "serve") {
    return mistake(fmt::format("process {} is not a bpfsamp serve", pid));
  }
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, reload_signal());
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  const Fd answers(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!answers.valid() || sigqueue(pid, reload_signal(), {}) != 0) return system_failure(operation);

  std::array<pollfd, 2> sources = {{{answers.get(), POLLIN}, {daemon.get(), POLLIN}}};
  poll(sources.data(), sources.size(), -1);
  signalfd_siginfo answer{};
  if (read(answers.get(), &answer, sizeof answer) <= 0) {
    return failure(fmt::format("process {} ended before it had reloaded", pid));
  }
  if (answer.ssi_int == 0) return {};
  return failure("the reload failed, and the previous configuration runs on",
                 "the server's log names the cause");
}

void answer_reload(const signalfd_siginfo& request, const Status& outcome) {
  if (static_cast<int>(request.ssi_signo) != reload_signal() || request.ssi_code != SI_QUEUE)
    return;
  sigqueue(static_cast<pid_t>(request.ssi_pid), reload_signal(), {.sival_int = outcome ? 0 : 1});
}

}  // namespace bpfsamp::serve
