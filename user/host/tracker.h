#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/result.h"
#include "host/address_space.h"

namespace bpfsamp::host {

// Whose records to follow, in the terms of perf_event_open.
struct Watch {
  std::vector<pid_t> threads;  // With the threads and processes that they start.
  bool from_exec = false;      // The threads are held just before their exec.
  int cgroup_fd = -1;          // With neither threads nor a cgroup, the whole machine.
  bool data_mappings = false;  // For data_place().
  std::function<void(uint64_t address, uint32_t size, std::string name)> on_kernel_symbol;
  // Opens files as they are mapped, so that processes which live for milliseconds keep their
  // names. Otherwise only for processes that were asked about.
  bool eager = true;
};

// What lies behind a data address.
struct DataPlace {
  std::string region;  // "[heap]", "[stack]", "[anon]", a file's path, or empty if unknown.
  std::shared_ptr<const binary::CodeFile> image;  // Set within a loaded program or library.
  uint64_t image_offset = 0;                      // From that image's lowest load address.
};

// Follows the mappings of processes through perf's mmap, exec, fork and exit records, and reads
// /proc for a process that is first asked about without them. For one thread at a time.
class Tracker {
 public:
  [[nodiscard]] static Result<std::unique_ptr<Tracker>> create(Watch watch);
  ~Tracker();

  // Readable when records pile up or a CPU needs attention.
  [[nodiscard]] int poll_fd() const;
  // Reads pending records. Returns the processes whose space changed or ended since the last call.
  std::vector<pid_t> update();
  // Opens the records of a CPU again after it was offline.
  [[nodiscard]] Status reopen_cpu(int cpu);

  // The space at a monotonic time, reading newer records first if needed. Null if unknown.
  // Valid until the next call of any method.
  [[nodiscard]] const AddressSpace* space_at(pid_t pid, uint64_t time_ns);
  // As space_at, for a process known to have run code at `pc`. Some changes leave no record
  // (mremap, a thread that began while the events were opened), so a miss consults /proc.
  [[nodiscard]] const AddressSpace* space_with(pid_t pid, uint64_t time_ns, uint64_t pc);
  // Whether the space at that time is still the present one, as far as the records tell.
  [[nodiscard]] bool is_current(pid_t pid, uint64_t time_ns) const;
  // `sp` is the sampled thread's stack pointer, which tells a thread's stack from other memory.
  [[nodiscard]] DataPlace data_place(pid_t pid, uint64_t time_ns, uint64_t address, uint64_t sp);
  // Nobody will ask about earlier times: drops old spaces and ended processes.
  void forget_before(uint64_t time_ns);

  [[nodiscard]] std::shared_ptr<const binary::CodeFile> file(uint32_t id) const;
  // Drops files that nothing has mapped since `time_ns`, but for the `keep` most recent ones
  // of the last two minutes. Returns their IDs.
  std::vector<uint32_t> retire_files(uint64_t time_ns, size_t keep);
  [[nodiscard]] uint64_t lost_records() const;

 private:
  struct State;
  explicit Tracker(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace bpfsamp::host
