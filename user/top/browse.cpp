#include "top/browse.h"

#include <poll.h>
#include <sys/signalfd.h>

#include <csignal>

#include "base/fd.h"
#include "top/terminal.h"
#include "top/view.h"

namespace bpfsamp::top {

Status browse(profile::Profile saved) {
  sigset_t ending;
  sigemptyset(&ending);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&ending, number);
  sigprocmask(SIG_BLOCK, &ending, nullptr);
  const Fd signals(signalfd(-1, &ending, SFD_CLOEXEC));
  const std::unique_ptr<Terminal> terminal = TRY(Terminal::open());
  View view(std::move(saved));
  for (pollfd sources[] = {{signals.get(), POLLIN}, {STDIN_FILENO, POLLIN}};
       sources[0].revents == 0;) {
    terminal->show(view.draw(terminal->size()));
    poll(sources, std::size(sources), -1);  // A resize interrupts it.
    while (const std::optional<Key> key = terminal->read_key()) {
      if (*key == Key::kQuit) return {};
      view.press(*key);
    }
  }
  return {};
}

}  // namespace bpfsamp::top
