#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "base/fd.h"
#include "base/mapped_memory.h"
#include "host/mapping.h"
#include "host/tracker.h"

namespace bpfsamp::host {

struct Record {
  enum class Kind { kMapping, kExec, kFork, kThreadExit, kKernelSymbol, kLoss };

  Kind kind = Kind::kLoss;
  uint64_t time_ns = 0;
  pid_t pid = 0;
  pid_t thread = 0;
  pid_t parent = 0;  // kFork
  Mapping mapping;   // For kKernelSymbol, its range and name.
};

// The side-band records of dummy perf events: one ring per CPU, merged by time.
class RecordRings {
 public:
  [[nodiscard]] static Result<RecordRings> open(const Watch& watch);

  [[nodiscard]] Status open_cpu(int cpu);
  [[nodiscard]] int poll_fd() const { return epoll_.get(); }
  // In time order. A kLoss stands at both ends of a span in which records may be missing.
  [[nodiscard]] std::vector<Record> read();
  // Every record up to this time has been read.
  [[nodiscard]] uint64_t read_until_ns() const { return read_until_ns_; }
  [[nodiscard]] uint64_t lost_records() const { return lost_records_; }

 private:
  struct Ring {
    Fd owner;
    std::vector<Fd> writers;
    MappedMemory memory;
    uint64_t last_record_ns = 0;
  };

  [[nodiscard]] Status open_ring(int cpu);
  void drain(Ring& ring, uint64_t now);

  std::vector<pid_t> threads_;
  Fd cgroup_;
  bool from_exec_ = false;
  bool eager_ = false;
  bool data_mappings_ = false;
  bool kernel_symbols_ = false;
  size_t ring_bytes_ = 0;

  Fd epoll_;
  std::map<int, Ring> rings_;
  std::vector<Record> waiting_;
  uint64_t read_until_ns_ = 0;
  uint64_t lost_records_ = 0;
};

}  // namespace bpfsamp::host
