#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "export/prometheus.h"
#include "export/push_client.h"
#include "export/push_request.h"

namespace bpfsamp::exporting {

// Sends requests in order on a thread of its own, so that a slow store never delays sampling.
// Every sample that goes in ends up sent, or dropped for a reason.
class PushQueue {
 public:
  PushQueue() = default;
  PushQueue(const PushQueue&) = delete;
  PushQueue& operator=(const PushQueue&) = delete;
  // Tries for a few seconds to send what is left.
  ~PushQueue();

  // What is queued goes to the new client.
  void configure(std::unique_ptr<PushClient> client, size_t max_bytes);
  void add(PushRequest request);
  void write(MetricsPage& page) const;

 private:
  void run();
  void drop_excess();
  // Gives the time to wait before the next request.
  std::chrono::milliseconds settle(PushRequest request, const Delivery& delivery);

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<PushClient> client_;
  std::deque<PushRequest> requests_;
  size_t max_bytes_ = 0;
  size_t bytes_ = 0;  // With the request that is under way.
  uint64_t sent_ = 0;
  profile::Reasons dropped_ = {{"queue_full", 0}, {"rejected", 0}, {"too_old", 0}};
  uint64_t failures_ = 0;
  int failures_in_a_row_ = 0;
  bool stopping_ = false;
  std::atomic<uint64_t> give_up_ns_ = UINT64_MAX;
  std::thread thread_;
};

}  // namespace bpfsamp::exporting
