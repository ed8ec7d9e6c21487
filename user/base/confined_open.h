#pragma once

#include <string>

#include "base/fd.h"
#include "base/result.h"

// Opens paths that a profiled program chose, although we are root.
namespace bpfsamp {

// An O_PATH descriptor of whatever `path` is, as if `root` were "/": neither links nor ".." lead
// out of it.
[[nodiscard]] Result<Fd> find_in_root(int root, const std::string& path);

// Opens `path` for reading in the same way.
// Anything but a regular file is refused before it is opened, since opening a FIFO blocks and
// opening a device acts on it.
[[nodiscard]] Result<Fd> open_regular_in_root(int root, const std::string& path);

// The same check for a path of ours that leads to a file of theirs, such as /proc/PID/map_files/X.
[[nodiscard]] Result<Fd> open_regular(const std::string& path);

}  // namespace bpfsamp
