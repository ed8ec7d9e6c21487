#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "cli/held_command.h"
#include "cli/sampling_options.h"

namespace bpfsamp::cli {

// The options that say how long to sample and what to run, as typed.
struct TargetOptions {
  std::string duration;
  std::string user;
  std::string environment_of;
  std::vector<std::string> command;

  [[nodiscard]] std::vector<Option> describe();
};

// Decides when sampling ends: with the command, with the processes of -p, after -d, or at a signal.
class Target {
 public:
  // Blocks the ending signals and forks the command, so call it before starting threads.
  // Unless `sampling` names a scope, the command becomes the scope in `options`.
  [[nodiscard]] static Result<Target> prepare(const TargetOptions& typed,
                                              const SamplingOptions& sampling,
                                              plan::Options& options, bool needs_clean_stdout);

  // Call it once sampling has begun.
  [[nodiscard]] Status start();
  // True once it is time to end. Also returns when one of `other_fds` is readable.
  [[nodiscard]] bool wait(std::chrono::milliseconds limit, std::initializer_list<int> other_fds);
  // Ends a command that still runs, and gives the status to exit with.
  [[nodiscard]] int finish();

  // As Profile::runs, once it is time to end.
  [[nodiscard]] uint64_t whole_runs() const {
    return !command_line_.empty() && processes_.empty() && !signalled_ ? 1 : 0;
  }
  // The command line if the command is the scope, else `otherwise`.
  [[nodiscard]] std::string describe(const std::string& otherwise) const;

 private:
  [[nodiscard]] Status watch(pid_t pid);
  void read_signal();

  std::optional<HeldCommand> command_;
  std::string command_line_;
  std::optional<std::chrono::nanoseconds> duration_;
  std::optional<std::chrono::steady_clock::time_point> deadline_;
  Fd signals_;
  std::vector<Fd> processes_;  // Those still running.
  bool ends_with_processes_ = false;
  bool signalled_ = false;
};

}  // namespace bpfsamp::cli
