#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "base/fd.h"
#include "base/result.h"
#include "host/mapping.h"

namespace bpfsamp::host {

struct Record {
  enum class Kind { kMapping, kExec, kFork, kThreadExit, kKernelSymbol, kLoss };

  Kind kind = Kind::kLoss;
  uint64_t time_ns = 0;
  pid_t pid = 0;
  pid_t thread = 0;
  pid_t parent = 0;       // kFork
  Mapping mapping;        // For kKernelSymbol, its range and name.
  bool is_eager = false;  // As its watch is.
};

// Whose records to follow, in the terms of perf_event_open.
struct Watch {
  std::vector<pid_t> threads;  // With the threads and processes that they start.
  bool from_exec = false;      // The threads are held just before their exec.
  int cgroup_fd = -1;          // With neither threads nor a cgroup, the whole machine.
  bool data_mappings = false;  // For data addresses.
  // Opens files as they are mapped, so that processes which live for milliseconds keep their
  // names. Otherwise only when a sample meets them.
  bool eager = true;
  std::function<bool(pid_t)> is_member;  // If set, the records of other processes are dropped.
};

// The side-band records of dummy perf events: a ring for each watch and CPU, merged by time.
// Equal watches share their rings. Where others overlap, records come twice, which does no harm.
class RecordRings {
 public:
  struct Watching;  // It ends with its last holder, who must be on the thread that reads.
  using Handle = std::shared_ptr<Watching>;

  [[nodiscard]] Result<Handle> watch(const Watch& watch);
  // After it was offline.
  [[nodiscard]] Status reopen_cpu(Watching& watching, int cpu);

  // Readable when records pile up.
  [[nodiscard]] int poll_fd() const { return epoll_.get(); }
  // In time order. A kLoss stands at both ends of a span in which records may be missing.
  [[nodiscard]] std::vector<Record> read();
  // Every record up to this time has been read.
  [[nodiscard]] uint64_t read_until_ns() const { return read_until_ns_; }
  [[nodiscard]] bool has_data_mappings() const { return has_data_mappings_; }
  // Since its start. A full ring counts as one until the kernel tells the number.
  [[nodiscard]] static uint64_t lost_records(const Watching& watching);

 private:
  struct Ring;

  [[nodiscard]] Status open_ring(Watching& watching, int cpu);
  void drain(Watching& watching, Ring& ring);

  Fd epoll_;
  std::vector<std::weak_ptr<Watching>> watches_;
  std::vector<Record> waiting_;
  std::map<pid_t, uint64_t> lost_since_;  // Of the processes in rings that this read found full.
  uint64_t read_until_ns_ = 0;
  bool has_data_mappings_ = false;
};

}  // namespace bpfsamp::host
