#pragma once

#include <deque>
#include <memory>
#include <string>

#include "export/prometheus.h"
#include "store/retention.h"

namespace bpfsamp::serve {

// Does all the work of a store's writer on a thread, so that its caller never waits for the disk.
// Files that cannot be written yet stay in memory.
class StoreThread {
 public:
  // Fails if the folder cannot serve. A disk that is full, failing or slow is no such failure.
  [[nodiscard]] static Result<std::unique_ptr<StoreThread>> start(const std::string& folder);
  // Writes what is left, for up to three seconds.
  ~StoreThread();

  void add(store::StoredFile file);
  // The file is set aside if it is damaged, and forgotten if it is gone.
  void note_unreadable(const std::string& path, const Error& why);
  // Call it every few seconds. It starts the work that is due, and reports a disk that hangs.
  void step(store::Limits limits, store::Now now);

  // The files on disk and those that wait, which have no path. Each sample is in one.
  [[nodiscard]] std::pair<store::Listing, std::deque<store::StoredFile>> contents() const;
  void write_metrics(exporting::MetricsPage& page) const;

 private:
  struct State;
  explicit StoreThread(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;  // Shared with the thread, which a hung disk may keep for ever.
};

}  // namespace bpfsamp::serve
