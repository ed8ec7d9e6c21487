#include "top/command_output.h"

#include <fcntl.h>
#include <sys/epoll.h>

#include "base/files.h"
#include "base/log.h"
#include "formats/numbers.h"

namespace bpfsamp::top {
namespace {

constexpr size_t kKeptBytes = size_t{64} * 1024;

}  // namespace

Result<CommandOutput> CommandOutput::redirect() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return system_failure("cannot make a pipe");
  CommandOutput output;
  output.pipe_ = Fd(ends[0]);
  const Fd writer(ends[1]);
  const Fd nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC));
  output.input_ = Fd(epoll_create1(EPOLL_CLOEXEC));
  for (const int source : {STDIN_FILENO, output.pipe_.get()}) {
    epoll_event readable{EPOLLIN};
    if (epoll_ctl(output.input_.get(), EPOLL_CTL_ADD, source, &readable) != 0) {
      return system_failure("cannot wait for keys");
    }
  }
  fcntl(output.pipe_.get(), F_SETFL, O_NONBLOCK);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (isatty(fd) == 0) continue;
    output.originals_[fd] = Fd(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    dup2(fd == STDIN_FILENO ? nothing.get() : writer.get(), fd);
  }
  return output;
}

void CommandOutput::end_redirection() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (const Fd original = std::move(originals_[fd]); original.valid()) dup2(original.get(), fd);
  }
}

void CommandOutput::collect() {
  if (!pipe_.valid()) return;
  std::array<char, kKeptBytes> piece;
  const ssize_t size = read(pipe_.get(), piece.data(), piece.size());
  if (size == 0) {
    epoll_ctl(input_.get(), EPOLL_CTL_DEL, pipe_.get(), nullptr);
    pipe_ = Fd();
  }
  if (size <= 0) return;
  tail_.append(piece.data(), size);
  if (tail_.size() < 2 * kKeptBytes) return;
  dropped_ += tail_.size() - kKeptBytes;
  tail_.erase(0, tail_.size() - kKeptBytes);
}

void CommandOutput::replay() {
  collect();
  if (dropped_ > 0) {
    log::note("the first " + formats::counted(dropped_, "byte") +
              " of the command's output are not shown");
  }
  if (!tail_.empty() && !tail_.ends_with('\n')) tail_ += '\n';
  (void)write_all(STDOUT_FILENO, tail_, "stdout");
}

}  // namespace bpfsamp::top
