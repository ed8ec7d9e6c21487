#include "cli/target.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

#include <fmt/format.h>

#include "base/log.h"
#include "base/time.h"

namespace bpfsamp::cli {
namespace {

constexpr int kCommandGraceMilliseconds = 2000;

}  // namespace

std::vector<Option> TargetOptions::describe() {
  return {
      {"-d,--duration", "TIME", "Stop after this long, such as 10s or 5m", "Duration", &duration},
      {"--user", "NAME", "Run the command as this user", "Command", &user},
      {"--env-from", "PID", "Give the command this process's environment", "Command",
       &environment_of},
      {"command", "COMMAND", "A command to run and sample, with all its descendants", "",
       &command}};
}

Result<Target> Target::prepare(const TargetOptions& typed, const SamplingOptions& sampling,
                               plan::Options& options, bool needs_clean_stdout) {
  Target target;
  if (!typed.duration.empty()) target.duration_ = TRY(parse_duration(typed.duration));

  sigset_t ending;
  sigset_t original;
  sigemptyset(&ending);
  sigaddset(&ending, SIGINT);
  sigaddset(&ending, SIGTERM);
  struct sigaction hangup{};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&ending, SIGHUP);  // Else this is under nohup.
  sigprocmask(SIG_BLOCK, &ending, &original);
  target.signals_ = Fd(signalfd(-1, &ending, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!target.signals_.valid()) return system_failure("cannot wait for signals");

  target.ends_with_processes_ = !typed.command.empty() || !options.scope.pids.empty();
  if (typed.command.empty()) {
    if (!typed.user.empty())
      return mistake("--user says who runs the command, and there is none",
                     "add a command after --, or sample one user's tasks with --filter 'uid == N'");
    for (const pid_t pid : options.scope.pids) TRY(target.watch(pid));
    return target;
  }
  const CommandUser user = TRY(CommandUser::find(typed.user, typed.environment_of));
  target.command_ = TRY(HeldCommand::fork(typed.command, {user, original, needs_clean_stdout}));
  TRY(target.watch(target.command_->pid()));
  // Only a hint, so that a short script does not end while the verifier works.
  options.expects_scripts = std::ranges::any_of(typed.command, [](const std::string& word) {
    return std::ranges::any_of(
        std::array{"python", ".py", "java", "node", ".js"},
        [&](const char* part) { return word.find(part) != std::string::npos; });
  });
  if (!sampling.names_a_scope()) {
    options.scope.held_command = target.command_->pid();
    target.command_line_ = fmt::format("{}", fmt::join(typed.command, " "));
  }
  return target;
}

Status Target::watch(pid_t pid) {
  Fd process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (process.valid()) {
    processes_.push_back(std::move(process));
  } else if (errno != ESRCH && errno != EINVAL && errno != ENOENT) {  // The sampler explains those.
    return system_failure(fmt::format("cannot watch process {}", pid));
  }
  return {};
}

Status Target::start() {
  read_signal();
  if (command_ && signalled_) return failure("interrupted before the command started");
  if (command_) TRY(command_->release());
  if (duration_) deadline_ = std::chrono::steady_clock::now() + *duration_;
  return {};
}

void Target::read_signal() {
  signalfd_siginfo info{};
  if (read(signals_.get(), &info, sizeof info) != sizeof info) return;
  signalled_ = true;
  // The terminal's signals have reached the command already.
  if (command_ && info.ssi_code != SI_KERNEL && !command_->exit_status()) {
    kill(command_->pid(), static_cast<int>(info.ssi_signo));
  }
}

bool Target::wait(std::chrono::milliseconds limit, std::initializer_list<int> other_fds) {
  using std::chrono::steady_clock;
  if (signalled_) return true;
  if (deadline_) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(*deadline_ - steady_clock::now());
    limit = std::clamp(left, {}, limit);
  }
  // All must end, so it is enough to wait for one at a time.
  std::vector<pollfd> sources = {{processes_.empty() ? -1 : processes_.back().get(), POLLIN},
                                 {signals_.get(), POLLIN}};
  for (const int fd : other_fds) sources.push_back({fd, POLLIN});
  poll(sources.data(), sources.size(), static_cast<int>(limit.count()));
  if (sources[0].revents != 0) processes_.pop_back();
  if (sources[1].revents != 0) read_signal();
  return signalled_ || (ends_with_processes_ && processes_.empty()) ||
         (deadline_ && steady_clock::now() >= *deadline_);
}

int Target::finish() {
  if (!command_) return 0;
  if (const std::optional<int> status = command_->exit_status()) return *status;
  if (!signalled_) kill(command_->pid(), SIGTERM);
  pollfd process{processes_.back().get(), POLLIN};
  poll(&process, 1, kCommandGraceMilliseconds);
  const std::optional<int> status = command_->exit_status();
  if (!status) log::note(fmt::format("the command (pid {}) is still running", command_->pid()));
  // Being cut short at the end of -d is no failure of the command.
  return signalled_ ? status.value_or(0) : 0;
}

std::string Target::describe(const std::string& otherwise) const {
  return command_line_.empty() ? otherwise : command_line_;
}

}  // namespace bpfsamp::cli
