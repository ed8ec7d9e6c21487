#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "export/prometheus.h"
#include "export/push_client.h"
#include "export/push_request.h"
#include "export/push_spool.h"

namespace bpfsamp::exporting {

// Sends requests on a thread of its own, so that a slow store or disk never delays sampling.
// Every sample that goes in ends up sent, dropped for a reason, or saved for the next run.
class PushQueue {
 public:
  PushQueue() = default;
  PushQueue(const PushQueue&) = delete;
  PushQueue& operator=(const PushQueue&) = delete;
  // Tries for a few seconds to send what is left.
  ~PushQueue();

  // What is queued goes to the new client. What cannot be sent is kept in a subfolder of
  // `store_folder`, unless that is empty, and what an earlier run left there is taken up.
  void configure(std::unique_ptr<PushClient> client, size_t max_bytes,
                 const std::string& store_folder);
  void add(PushRequest request);
  void write(MetricsPage& page) const;

 private:
  using Lock = std::unique_lock<std::mutex>;
  struct Entry {
    std::shared_ptr<const PushRequest> request;
    int refusals = 0;     // Of these series alone, while the store was taking others or might have.
    uint64_t due_ns = 0;  // Monotonic.
  };

  void run();
  void enqueue(Entry entry);
  void drop_excess();
  void follow_spool_folder(Lock& lock);
  // Gives the samples that wait and are not on disk.
  uint64_t save_waiting(Lock& lock);
  void send(Lock& lock, const std::deque<Entry>::iterator& next);
  void settle(Entry entry, const Delivery& delivery);
  void pause_for(std::chrono::nanoseconds time);

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t changes_ = 0;
  std::shared_ptr<PushClient> client_;
  std::string spool_folder_;
  std::optional<PushSpool> spool_;  // The thread's own.
  std::deque<Entry> entries_;       // Oldest first.
  size_t max_bytes_ = 0;
  size_t bytes_ = 0;  // With the request that is under way.
  uint64_t sent_ = 0;
  profile::Reasons dropped_ = {{"queue_full", 0}, {"rejected", 0}, {"too_old", 0}};
  uint64_t failures_ = 0;
  int failures_in_a_row_ = 0;
  uint64_t paused_until_ns_ = 0;
  uint64_t next_warning_ns_ = 0;
  bool stopping_ = false;
  std::atomic<uint64_t> give_up_ns_ = UINT64_MAX;
  std::thread thread_;
};

}  // namespace bpfsamp::exporting
