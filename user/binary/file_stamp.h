#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdint>

namespace bpfsamp::binary {

// Without asking the server of a network or FUSE filesystem, which might never answer. All zeros on
// failure.
[[nodiscard]] inline struct statx cached_status(int fd) {
  struct statx status{};
  if (fd >= 0) statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &status);
  return status;
}

[[nodiscard]] inline uint64_t nanoseconds_of(const statx_timestamp& time) {
  return (static_cast<uint64_t>(time.tv_sec) * 1'000'000'000) + time.tv_nsec;
}

// Changes when a file is written to.
struct FileStamp {
  int64_t size = -1;        // -1 if unknown.
  uint64_t changed_ns = 0;  // Unlike the time of modification, nobody can set it.

  [[nodiscard]] static FileStamp of(int fd) {
    const struct statx status = cached_status(fd);
    if (status.stx_mask == 0) return {};
    return {static_cast<int64_t>(status.stx_size), nanoseconds_of(status.stx_ctime)};
  }
  bool operator==(const FileStamp&) const = default;
};

}  // namespace bpfsamp::binary
