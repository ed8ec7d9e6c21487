#include "symbols/file_cache.h"

#include <malloc.h>

#include <algorithm>

#include "base/files.h"

namespace bpfsamp::symbols {
namespace {

// How long a file counts as in use: from one report of `serve` to the next, or, where memory is
// short, only within one report.
constexpr uint64_t kRecentUseNs = 120'000'000'000;
constexpr uint64_t kPresentUseNs = 2'000'000'000;
// What any file costs. It also bounds their number, and so the descriptors of their debug files.
constexpr size_t kBytesPerFile = size_t{16} << 10;

}  // namespace

bool FileCache::must_stay(const Entry& entry, uint64_t now) const {
  return entry.came_back &&
         now - entry.used_ns < (memory_ > 2 * budget_ ? kPresentUseNs : kRecentUseNs);
}

FileCache::Use FileCache::begin_use(uint32_t id,
                                    const std::function<std::unique_ptr<FileNames>()>& make) {
  const uint64_t now = clock_();
  const auto [found, is_new] = by_id_.try_emplace(id);
  if (is_new) {
    const auto evicted = evicted_ns_.extract(id);
    const bool came_back = evicted && now - evicted.mapped() < kRecentUseNs;
    found->second = entries_.insert(entries_.end(), {id, make(), came_back});
  }
  entries_.splice(entries_.end(), entries_, found->second);
  Entry& entry = entries_.back();
  entry.used_ns = now;

  size_t fixed = 0;  // The others can make way.
  for (const Entry& other : entries_)
    fixed += other.id == id || must_stay(other, now) ? other.memory : 0;
  const size_t ceiling = budget_ + (budget_ / 2);
  return {*entry.names, ceiling - std::min(ceiling, fixed)};
}

void FileCache::end_use(uint32_t id) {
  Entry& used = *by_id_.at(id);
  memory_ -= used.memory;
  used.memory = kBytesPerFile + used.names->memory();
  memory_ += used.memory;
  if (memory_ <= budget_) return;

  const size_t before = memory_;
  const uint64_t now = used.used_ns = clock_();
  for (auto next = entries_.begin(); memory_ > budget_ && next != entries_.end();) {
    const auto entry = next++;
    if (entry->id == id || must_stay(*entry, now)) continue;
    evicted_ns_[entry->id] = now;
    remove(entry);
  }
  if (before - memory_ > kMiB) malloc_trim(0);
}

void FileCache::remove(Entries::iterator entry) {
  memory_ -= entry->memory;
  by_id_.erase(entry->id);
  entries_.erase(entry);
}

void FileCache::forget(uint32_t id) {
  evicted_ns_.erase(id);
  if (const auto found = by_id_.find(id); found != by_id_.end()) remove(found->second);
}

}  // namespace bpfsamp::symbols
