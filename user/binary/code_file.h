#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <string>

#include "base/fd.h"
#include "binary/file_stamp.h"

namespace bpfsamp::binary {

// Something that holds code in a profiled process. Immutable, so threads may share it.
struct CodeFile {
  enum class Kind {
    kElf,        // Also the vDSO, as a memfd.
    kAnonymous,  // Generated code of one process. Offsets count from `base`.
  };

  uint32_t id = 0;  // The file ID of its code addresses. Never reused.
  Kind kind = Kind::kElf;
  std::string path;  // As the process sees it.
  Fd fd;             // A regular file, to be read with pread only. Invalid if out of reach.
  // The root directory of a process that mapped it, for debug files and perf maps. May be null.
  std::shared_ptr<const Fd> root;
  uint64_t base = 0;
  pid_t inner_pid = 0;  // kAnonymous: the process's ID in its own namespace.
  uid_t owner = 0;      // kAnonymous: the process's user.
  // kElf: as it was when opened. A file that is rewritten in place no longer names that code.
  FileStamp stamp = FileStamp::of(fd.get());

  // What may be gone by the time that names are wanted. It is taken from the members above.
  struct Early {
    std::string build_id;
    // The mounts below a container's root vanish with its last process.
    Fd linked_debug_file;  // kElf: not yet verified.
    Fd tmp_folder;         // kAnonymous.

    [[nodiscard]] static Early of(const CodeFile& file);
  };
  Early early = Early::of(*this);
};

}  // namespace bpfsamp::binary
