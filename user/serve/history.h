#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>

#include "serve/clock_watch.h"
#include "serve/settings.h"
#include "serve/store_thread.h"
#include "store/bounded_sum.h"

namespace bpfsamp::serve {

// The profiles of the past. Each query's windows add up to a file of under a minute, which goes to
// the store or, without one, stays in memory for five minutes.
class History {
 public:
  static constexpr uint64_t kInMemoryNs = 300'000'000'000;
  // So that a file is on the disk within a minute of its first sample.
  static constexpr uint64_t kLongestFileNs = 55'000'000'000;

  // The part of a change of settings that can fail. Null if the folder stays, or there is none.
  [[nodiscard]] Result<std::unique_ptr<StoreThread>> prepare(const StoreSettings& settings) const;
  void configure(const StoreSettings& settings, std::unique_ptr<StoreThread> prepared);
  // Call it every few seconds.
  void step();

  void add(const std::string& query, const profile::Profile& window);
  // The time that the query's open file has so far.
  [[nodiscard]] uint64_t open_ns(const std::string& query) const;
  void close_file(const std::string& query);

  // All that is kept of these queries, with the files that are only in memory. Any thread may read
  // it.
  [[nodiscard]] store::Listing contents(const std::vector<std::string>& queries) const;
  [[nodiscard]] bool has_store() const { return store_ != nullptr; }
  void note_unreadable(const std::string& path, const Error& why);
  void write_metrics(exporting::MetricsPage& page) const;

 private:
  struct OpenFile {
    store::BoundedSum sum;
    uint32_t form;
    uint64_t end_ns = 0;
    uint64_t duration_ns = 0;
  };

  void keep_in_memory(store::StoredFile file);

  StoreSettings settings_;
  std::unique_ptr<StoreThread> store_;
  std::deque<store::StoredFile> in_memory_;  // Only without a store.
  std::map<std::string, OpenFile> open_;     // By query.
  ClockWatch clock_;
  uint64_t clock_jumps_ = 0;
};

}  // namespace bpfsamp::serve
