#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace bpfsamp::cli {

// Who a command runs as, and with which environment. By default, as bpfsamp does.
class CommandUser {
 public:
  // `user` is a name or an ID, and `environment_of` a process's ID. Either may be empty.
  [[nodiscard]] static Result<CommandUser> find(const std::string& user,
                                                const std::string& environment_of);

  // In the child. False, with errno, on failure.
  [[nodiscard]] bool become() const;

 private:
  std::optional<uid_t> user_;
  gid_t group_ = 0;
  std::vector<gid_t> groups_;
  bool clears_environment_ = false;
  std::vector<std::string> variables_;  // NAME=VALUE
};

}  // namespace bpfsamp::cli
