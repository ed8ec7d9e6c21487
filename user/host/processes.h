#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "host/file_table.h"
#include "host/layout.h"
#include "host/record_rings.h"

namespace bpfsamp::host {

// A process's memory from a fork, an exec or a loss of records to the next of those.
struct Image {
  Image(uint64_t since, Mapper its_mapper, size_t& total_bytes)
      : since_ns(since),
        program_ns(since),
        mapper(its_mapper),
        code(total_bytes),
        data(total_bytes) {}

  uint64_t since_ns;
  uint64_t program_ns;  // Of the fork or exec.
  Mapper mapper;
  Layout code;
  Layout data;  // Everything, but only while some query names data.
  // After a fork: whatever this lacks is the parent's at that time. Nothing is copied.
  std::shared_ptr<Image> parent;
  bool lacks_start = false;   // Some mappings are older than the records, and only /proc has them.
  uint64_t next_read_ns = 0;  // Of /proc.
  std::map<uint64_t, binary::CodeFilePtr> anonymous;  // By base.
  binary::CodeFilePtr jit_dump;
};

// Everything known to have had one process ID.
struct Process {
  std::vector<std::shared_ptr<Image>> images;  // Oldest first; never empty.
  uint64_t exit_ns = 0;     // Of the latest thread to exit, once the main one has.
  uint64_t checked_ns = 0;  // When it was last known to be there.

  [[nodiscard]] std::shared_ptr<Image> at(uint64_t time_ns) const;
  [[nodiscard]] Image& latest() const { return *images.back(); }
};

// Applies records to what is known of processes. Opens no files.
class Processes {
 public:
  // All mappings together may take this much. Then the largest layouts are left to /proc.
  static constexpr size_t kBudgetBytes = size_t{16} << 20;

  struct Change {
    std::shared_ptr<Source> code;  // What the record has mapped, if that is code.
    bool replaces_code = false;
  };

  Change apply(const Record& record, bool keeps_data);
  // Starts to know it if it is new.
  [[nodiscard]] Process& of(pid_t pid);
  void forget_before(uint64_t time_ns);
  void keep_budget();
  [[nodiscard]] size_t bytes() const { return bytes_; }

 private:
  Image& begin(pid_t pid, uint64_t time_ns, Mapper mapper);
  void fork(const Record& record);
  Change map(const Record& record, bool keeps_data);
  void exit_thread(const Record& record);
  void lose(uint64_t time_ns);

  size_t bytes_ = 0;
  std::map<pid_t, Process> processes_;
};

}  // namespace bpfsamp::host
