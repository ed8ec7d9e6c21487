#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/result.h"
#include "binary/file_stamp.h"

namespace bpfsamp::binary {

class ElfFile;
class LocationTable;

// What a privileged process may know of an ELF file without parsing it.
struct ElfSummary {
  // `start` counts from the image's lowest load address.
  struct Segment {
    uint64_t offset;
    uint64_t size;
    uint64_t start;
  };

  bool is_elf = false;
  std::string build_id;
  std::string debug_link;
  uint64_t image_size = 0;  // With .bss.
  std::vector<Segment> code;
  std::vector<Segment> data;
  uint64_t checksum = 0;   // Of both ends of a file without a build ID.
  bool has_lines = false;  // In the file itself.
  uint32_t runtime = 0;    // A runtime_kind.

  [[nodiscard]] static ElfSummary of(
      int fd, const std::function<uint32_t(const ElfFile&)>& runtime_of = {});
  [[nodiscard]] bool has_content_of(const ElfSummary& other) const {
    return build_id == other.build_id && checksum == other.checksum;
  }
};

// The other files that names and tables may come from.
enum class Companion : uint8_t {
  kInRoot,    // An ELF file at a path within the process's root.
  kOnHost,    // An ELF file at a path within our own root, or else that of process 1.
  kLinked,    // What the debuglink led to when the file was opened, unverified.
  kPerfMap,   // Of generated code.
  kJitDump,   // Likewise.
  kDownload,  // A debug file by build ID, from debuginfod. Invalid if no server has it.
};

// Something that holds code in a profiled process. Immutable, so threads may share it.
struct CodeFile {
  enum class Kind : uint8_t {
    kElf,        // Also the vDSO, as a memfd.
    kAnonymous,  // Generated code of one process. Offsets count from `base`.
    kScript,     // The scripts of one runtime. Offsets are numbers in `locations`.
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
  std::shared_ptr<const CodeFile>
      inherited;  // kAnonymous: of the process that this one was forked from.
  uint64_t forked_ns = 0;
  std::shared_ptr<const CodeFile> jit_dump;  // kAnonymous: what the process has announced, or null.
  std::shared_ptr<const LocationTable> locations;  // kScript.
  // kElf: as it was when opened. A file that is rewritten in place no longer names that code.
  FileStamp stamp = FileStamp::of(fd.get());
  ElfSummary summary;
  // kLinked's file, or the folder of kPerfMap's. It is held from the start, since the mounts below
  // a container's root vanish with its last process.
  Fd held;
  // Set in a process that may open nothing by itself.
  std::function<Result<Fd>(Companion, const std::string&)> ask_parent;

  // What `held` is to be. Like open(), it can block.
  [[nodiscard]] Fd find_held() const;
  [[nodiscard]] Result<Fd> open(Companion companion, const std::string& name = {}) const;
  // Where a debuglink may lead.
  [[nodiscard]] std::vector<std::string> linked_paths() const;
};

using CodeFilePtr = std::shared_ptr<const CodeFile>;

inline constexpr char kDebugFolder[] = "/usr/lib/debug";
inline constexpr char kGeneratedCode[] = "[jit]";

}  // namespace bpfsamp::binary
