#include "serve/watched_files.h"

#include <sys/stat.h>

#include <utility>

namespace bpfsamp::serve {

// All zero unless it is a file with content. A pipe cannot be read a second time.
WatchedFiles::Stamp WatchedFiles::stamp_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
    return {};
  return {static_cast<int64_t>(status.st_dev), static_cast<int64_t>(status.st_ino), status.st_size,
          status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

void WatchedFiles::add(const std::string& path) {
  if (!path.empty()) as_seen_[path] = as_read_[path] = stamp_of(path);
}

WatchedFiles::State WatchedFiles::look() {
  bool differs = false;
  bool moves = false;
  for (auto& [path, seen] : as_seen_) {
    const Stamp now = stamp_of(path);
    differs |= now != Stamp{} && now != as_read_.at(path);
    moves |= std::exchange(seen, now) != now;
  }
  if (!differs) return State::kUnchanged;
  return moves ? State::kChanging : State::kChanged;
}

}  // namespace bpfsamp::serve
