#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "host/address_space.h"
#include "host/layout.h"
#include "host/record_rings.h"

namespace bpfsamp::host {

// What lasts from a fork or an exec to the next exec.
struct Program {
  uint64_t since_ns = 0;
  Mapper mapper;
  bool wanted = false;                            // Its files are opened as they are mapped.
  std::map<uint64_t, FileTable::File> anonymous;  // By base.
  std::shared_ptr<DataHistory> data = std::make_shared<DataHistory>();  // Copied on write.
  uint64_t heap_start = 0;
};

// The code of a process for a span of time. A fork shares it, until either side maps more.
struct Snapshot {
  Layout code;
  std::optional<AddressSpace> space;  // Made from `code` when asked for.
};

struct Version {
  // Where to find what was mapped before the records began, or while some were lost.
  enum class Rest { kNothing, kInProc, kInParent, kUnknowable };

  uint64_t since_ns = 0;
  Rest rest = Rest::kNothing;
  std::shared_ptr<Program> program;
  std::shared_ptr<Snapshot> snapshot = std::make_shared<Snapshot>();
};

// Everything known to have had one process ID.
struct History {
  std::vector<Version> versions;  // Oldest first; never empty.
  uint64_t changed_ns = 0;
  uint64_t exit_ns = 0;  // Of the latest thread to exit, once the main one has.
  bool ended = false;
  uint64_t checked_ns = 0;  // When it was last known to be there.
  uint64_t reread_ns = 0;

  [[nodiscard]] Version* at(uint64_t time_ns);
};

// Applies records to the histories of processes. Opens no files.
class Histories {
 public:
  Histories(bool wants_new_programs, bool data_mappings)
      : wants_new_programs_(wants_new_programs), data_mappings_(data_mappings) {}

  // Returns the code that the record mapped into a wanted program, if any.
  std::shared_ptr<Source> apply(const Record& record);
  // Starts a history if there is none.
  [[nodiscard]] History& of(pid_t pid);
  [[nodiscard]] const History* find(pid_t pid) const;
  // Puts `base` beneath what the records told.
  static void underlay(Version& version, Layout base);
  void mark_changed(pid_t pid) { changed_.insert(pid); }
  [[nodiscard]] std::vector<pid_t> take_changed();
  void forget_before(uint64_t time_ns);

 private:
  void begin(const Record& record, Version version);
  void fork(const Record& record);
  std::shared_ptr<Source> map(const Record& record);
  void exit_thread(const Record& record);
  void lose(uint64_t time_ns);

  bool wants_new_programs_;
  bool data_mappings_;
  std::map<pid_t, History> histories_;
  std::set<pid_t> changed_;
};

}  // namespace bpfsamp::host
