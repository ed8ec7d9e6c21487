#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <string>

namespace bpfsamp {

// As access(2), which itself ignores the capabilities of any user but root.
[[nodiscard]] inline bool can_access(const std::string& path, int mode = F_OK) {
  return faccessat(AT_FDCWD, path.c_str(), mode, AT_EACCESS) == 0;
}

}  // namespace bpfsamp
