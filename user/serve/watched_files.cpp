#include "serve/watched_files.h"

#include <sys/stat.h>

#include <utility>

namespace bpfsamp::serve {

// All zero unless it is a file with content.
WatchedFiles::Stamp WatchedFiles::stamp_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
    return {};
  return {static_cast<int64_t>(status.st_dev), static_cast<int64_t>(status.st_ino), status.st_size,
          status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

void WatchedFiles::add(const std::string& path) {
  if (path.empty()) return;
  as_seen_[path] = as_read_[path] = stamp_of(path);
  struct stat status{};
  has_pipe_ |= stat(path.c_str(), &status) == 0 && S_ISFIFO(status.st_mode);
}

WatchedFiles::State WatchedFiles::look() {
  bool differs = false;
  bool moves = false;
  bool is_incomplete = has_pipe_;
  for (auto& [path, seen] : as_seen_) {
    const Stamp now = stamp_of(path);
    const bool is_other = now != as_read_.at(path);
    differs |= is_other;
    is_incomplete |= is_other && now == Stamp{};
    moves |= std::exchange(seen, now) != now;
  }
  if (!differs || is_incomplete) return State::kUnchanged;
  return moves ? State::kChanging : State::kChanged;
}

}  // namespace bpfsamp::serve
