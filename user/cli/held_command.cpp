#include "cli/held_command.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <fmt/core.h>

namespace bpfsamp::cli {
namespace {

[[noreturn]] void wait_and_exec(int channel, char* const* argv, const HeldCommand::Setup& setup) {
  char go = 0;
  if (read(channel, &go, 1) != 1) _exit(1);
  sigprocmask(SIG_SETMASK, &setup.signal_mask, nullptr);
  if (setup.prints_to_stderr) dup2(STDERR_FILENO, STDOUT_FILENO);
  if (setup.user.become()) execvp(argv[0], argv);
  const int error_number = errno;
  std::ignore = write(channel, &error_number, sizeof error_number);
  _exit(1);
}

}  // namespace

Result<HeldCommand> HeldCommand::fork(const std::vector<std::string>& arguments,
                                      const HeldCommand::Setup& setup) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return system_failure("cannot make a socket pair");
  }
  HeldCommand command;
  command.name_ = arguments.front();
  command.channel_ = Fd(ends[0]);
  const Fd childs_end(ends[1]);
  std::vector<char*> argv;
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);

  std::signal(SIGCHLD, SIG_DFL);  // If it was ignored, the exit status would be discarded.
  command.pid_ = ::fork();
  if (command.pid_ < 0) return system_failure("cannot start a process");
  if (command.pid_ == 0) {
    close(ends[0]);
    wait_and_exec(ends[1], argv.data(), setup);
  }
  return command;
}

Status HeldCommand::release() {
  int error_number = 0;
  if (write(channel_.get(), "!", 1) != 1) return system_failure("cannot start " + name_);
  // A successful exec closes the other end.
  if (read(channel_.get(), &error_number, sizeof error_number) <= 0) return {};
  return mistake(system_failure(fmt::format("cannot run '{}'", name_), error_number).value().cause,
                 "check the command's name and that it is executable; sudo has a PATH of its own");
}

std::optional<int> HeldCommand::exit_status() {
  int status = 0;
  if (!status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return status_;
}

}  // namespace bpfsamp::cli
