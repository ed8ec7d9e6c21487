#pragma once

#include <sys/stat.h>

#include <cstdint>

namespace bpfsamp::binary {

// Changes when a file is written to.
struct FileStamp {
  int64_t size = -1;  // -1 if unknown.
  int64_t seconds = 0;
  int64_t nanoseconds = 0;

  [[nodiscard]] static FileStamp of(int fd) {
    struct stat status{};
    if (fstat(fd, &status) != 0) return {};
    return {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
  }
  bool operator==(const FileStamp&) const = default;
};

}  // namespace bpfsamp::binary
