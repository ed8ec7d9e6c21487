#pragma once

#include <sys/types.h>

#include <cstdint>
#include <utility>

#include "base/fd.h"
#include "host/mapping.h"

// Finds what belongs to a process through /proc and its root. All of this can block.
namespace bpfsamp::host {

// Whose /proc entries may lead to a mapping's file.
struct Mapper {
  pid_t pid = 0;
  pid_t parent = 0;  // Likely has the same root, and lives longer.
};

// A process's root directory.
struct Root {
  Fd directory;                         // Invalid if the process is gone.
  std::pair<uint64_t, uint64_t> place;  // Its mount's ID and its inode.

  [[nodiscard]] static Root of(pid_t thread);
};

struct FoundFile {
  Fd fd;  // Invalid if it is out of reach.
  Root root;
};
// Whether a file that has changed since it was mapped may still be taken by its path.
enum class Writes { kSpoilIt, kAreExpected };
// The very file that is mapped, whatever has become of its path.
[[nodiscard]] FoundFile find_mapped_file(const Mapping& mapping, const Mapper& mapper,
                                         Writes writes);

// Since a monotonic time. This one does not block.
[[nodiscard]] bool changed_since(const Fd& fd, uint64_t time_ns);

// What it takes to find a process's perf map.
struct CodeOwner {
  Root root;
  pid_t inner_pid = 0;
  uid_t user = 0;
};
[[nodiscard]] CodeOwner find_code_owner(const Mapper& mapper);

}  // namespace bpfsamp::host
