#include "support/process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "base/files.h"
#include "support/paths.h"

namespace bpfsamp::test {
namespace {

Fd capture_file() {
  Fd file(memfd_create("output", MFD_CLOEXEC));
  fcntl(file.get(), F_SETFL, O_APPEND);
  return file;
}

std::string captured(const Fd& file) {
  return read_file("/proc/self/fd/" + std::to_string(file.get()), 1024 * kMiB).value();
}

double in_seconds(const timeval& time) { return time.tv_sec + time.tv_usec / 1e6; }

}  // namespace

Child::Child(const Arguments& arguments) : out_(capture_file()), err_(capture_file()) {
  std::vector<char*> argv;
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);
  pid_ = fork();
  if (pid_ < 0) throw std::system_error(errno, std::generic_category());
  if (pid_ == 0) {
    setpgid(0, 0);
    ::signal(SIGINT, SIG_DFL);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(out_.get(), STDOUT_FILENO);
    dup2(err_.get(), STDERR_FILENO);
    execvp(argv[0], argv.data());
    _exit(127);
  }
  setpgid(pid_, pid_);
}

Child::~Child() {
  if (reaped_) return;
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

std::string Child::out() const { return captured(out_); }

std::string Child::err() const { return captured(err_); }

void Child::signal(int number) const {
  if (!reaped_) kill(pid_, number);
}

Outcome Child::wait(std::chrono::seconds limit) {
  // Leaves the child unreaped, so that its group's ID is still ours to kill.
  std::ignore = eventually(
      [this] {
        siginfo_t info{};
        return waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
      },
      limit);
  kill(-pid_, SIGKILL);
  int status = 0;
  rusage usage{};
  wait4(pid_, &status, 0, &usage);
  reaped_ = true;
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), out(), err(),
          in_seconds(usage.ru_utime) + in_seconds(usage.ru_stime), usage.ru_maxrss};
}

Outcome run(const Arguments& arguments) { return Child(arguments).wait(); }

Outcome shell(const std::string& script) { return run({"bash", "-c", script}); }

Outcome run_bpfsamp(Arguments arguments) {
  arguments.insert(arguments.begin(), build_path("bpfsamp"));
  return run(arguments);
}

bool has_program(const std::string& name) { return shell("command -v " + name).status == 0; }

bool eventually(const std::function<bool()>& condition, std::chrono::seconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

}  // namespace bpfsamp::test
