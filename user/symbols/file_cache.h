#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <unordered_map>

#include "symbols/file_names.h"

namespace bpfsamp::symbols {

// Keeps what was read of recently used files within a memory budget.
//
// Every window names the same files again, and reading them again each time would be the main
// cost. So a file that is needed soon after its eviction stays while it is in use, even beyond
// the budget. Lines, which are optional, get no memory beyond 1.5 times the budget.
class FileCache {
 public:
  using Clock = std::function<uint64_t()>;  // Nanoseconds.
  struct Use {
    FileNames& names;
    size_t room;  // How much more memory its lines may take.
  };

  FileCache(size_t budget, Clock clock) : budget_(budget), clock_(std::move(clock)) {}

  [[nodiscard]] Use begin_use(uint32_t id, const std::function<std::unique_ptr<FileNames>()>& make);
  // Counts what the file has grown to, and evicts others.
  void end_use(uint32_t id);
  void forget(uint32_t id);
  [[nodiscard]] size_t memory() const { return memory_; }

 private:
  struct Entry {
    uint32_t id;
    std::unique_ptr<FileNames> names;
    bool came_back;
    size_t memory = 0;
    uint64_t used_ns = 0;
  };
  using Entries = std::list<Entry>;

  [[nodiscard]] bool must_stay(const Entry& entry, uint64_t now) const;
  void remove(Entries::iterator entry);

  const size_t budget_;
  const Clock clock_;
  size_t memory_ = 0;
  Entries entries_;  // The most recently used last.
  std::unordered_map<uint32_t, Entries::iterator> by_id_;
  std::unordered_map<uint32_t, uint64_t> evicted_ns_;
};

}  // namespace bpfsamp::symbols
