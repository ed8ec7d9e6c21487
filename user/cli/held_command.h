#pragma once

#include <sys/types.h>

#include <csignal>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/result.h"
#include "cli/command_user.h"

namespace bpfsamp::cli {

// A child that waits before its exec, so that sampling can start at its first instruction.
// If it is never released, the command never runs.
class HeldCommand {
 public:
  struct Setup {
    CommandUser user;
    sigset_t signal_mask;
    bool prints_to_stderr = false;
  };

  // Call this before starting threads.
  [[nodiscard]] static Result<HeldCommand> fork(const std::vector<std::string>& arguments,
                                                const Setup& setup);

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] Status release();
  // Its status as a shell gives it, once it has ended.
  [[nodiscard]] std::optional<int> exit_status();

 private:
  std::string name_;
  pid_t pid_ = 0;
  Fd channel_;
  std::optional<int> status_;
};

}  // namespace bpfsamp::cli
