#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "binary/code_mapping.h"
#include "host/file_table.h"
#include "host/jit_clock.h"
#include "host/processes.h"
#include "host/record_rings.h"
#include "profile/raw_profile.h"

namespace bpfsamp::host {

// Follows the mappings of processes through perf's mmap, exec, fork and exit records, and reads
// /proc for a process that is asked about without them. For one thread at a time.
class Tracker {
 public:
  struct Listeners {
    std::function<void(uint64_t address, uint32_t size, std::string name, uint64_t time_ns)>
        on_kernel_symbol;
    // Some address of the process holds other code than before.
    std::function<void(pid_t pid)> on_replaced_code;
    // Of those that are opened as soon as they are mapped.
    std::function<void(pid_t pid, const binary::CodeMapping& mapping)> on_opened;
  };

  // Both must outlive it.
  Tracker(FileTable& files, TimedCalls& calls, Listeners listeners = {})
      : files_(files), calls_(calls), listeners_(std::move(listeners)) {}

  // Whose records it follows.
  [[nodiscard]] RecordRings& rings() { return rings_; }
  // Reads pending records.
  void update();
  // How long the next update() can wait if no record comes.
  [[nodiscard]] int wait_milliseconds(int limit) const {
    return jit_clock_.wait_milliseconds(limit);
  }

  // What held an address at a monotonic time, reading newer records first if needed. Some changes
  // leave no record (mremap, a thread that began while the events were opened), so a miss consults
  // /proc if the address `is_known_code`.
  [[nodiscard]] std::optional<binary::CodeMapping> code_at(pid_t pid, uint64_t time_ns,
                                                           uint64_t address,
                                                           bool is_known_code = false);
  // What the process has there now. Fewer bytes where its memory ends.
  [[nodiscard]] std::string read_code(pid_t pid, uint64_t address, size_t size);
  // `area` is what the kernel found there, as in a record.
  [[nodiscard]] profile::DataPlace data_place(pid_t pid, uint64_t time_ns, uint64_t address,
                                              uint64_t area);
  // Opens all their files.
  std::vector<binary::CodeMapping> all_code(pid_t pid, uint64_t time_ns);
  // Nobody will ask about earlier times: drops old mappings and ended processes.
  void forget_before(uint64_t time_ns) { processes_.forget_before(time_ns); }

  // An estimate of what all mappings take.
  [[nodiscard]] size_t bytes() const { return processes_.bytes(); }

 private:
  struct Found {
    Piece piece;
    std::shared_ptr<Image> owner;  // Null if nothing was found.
  };

  [[nodiscard]] std::shared_ptr<Image> image_at(pid_t pid, uint64_t time_ns);
  [[nodiscard]] Found find(const std::shared_ptr<Image>& image, Layout Image::* layout,
                           uint64_t time_ns, uint64_t address, bool must_exist);
  bool read_proc(Image& image);
  void complete(const std::shared_ptr<Image>& image);
  [[nodiscard]] std::optional<binary::CodeMapping> moved_code(const Found& found,
                                                              const Mapper& mapper,
                                                              uint64_t address);
  // `heir` has the mapping from its owner, through a fork.
  [[nodiscard]] std::optional<binary::CodeMapping> open(const Found& found, uint64_t address,
                                                        Image* heir = nullptr);
  [[nodiscard]] profile::DataPlace place_in_image(const std::shared_ptr<Image>& image,
                                                  uint64_t time_ns, uint64_t address);
  void notice_jit_dump(Image& image, const Mapping& mapping);

  FileTable& files_;
  TimedCalls& calls_;
  Listeners listeners_;
  RecordRings rings_;
  Processes processes_;
  JitClock jit_clock_;
};

}  // namespace bpfsamp::host
