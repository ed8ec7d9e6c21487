#include "export/push_queue.h"

#include <algorithm>
#include <random>

#include <fmt/core.h>

#include "base/log.h"
#include "base/time.h"

namespace bpfsamp::exporting {
namespace {

using std::chrono::milliseconds;

constexpr uint64_t kLastChanceNs = 3'000'000'000;
constexpr uint64_t kOldestAcceptedNs = 55 * 60'000'000'000;  // Pyroscope takes an hour.
constexpr milliseconds kFirstBackOff{500};
constexpr int kMostDoublings = 7;
constexpr std::chrono::seconds kLongestRetryAfter{300};

// Between half and all of the time, so that a fleet does not come back at once.
milliseconds back_off(int failures) {
  std::random_device entropy;
  const milliseconds longest = kFirstBackOff * (1 << std::min(failures - 1, kMostDoublings));
  return longest - milliseconds(entropy() % (longest.count() / 2));
}

}  // namespace

PushQueue::~PushQueue() {
  if (!thread_.joinable()) return;
  give_up_ns_ = monotonic_ns() + kLastChanceNs;
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
  uint64_t unsent = 0;
  for (const PushRequest& request : requests_) unsent += request.samples;
  if (unsent > 0) log::warning(fmt::format("{} samples were never pushed", unsent));
}

void PushQueue::configure(std::unique_ptr<PushClient> client, size_t max_bytes) {
  const std::lock_guard lock(mutex_);
  client_ = std::move(client);
  max_bytes_ = max_bytes;
  failures_in_a_row_ = 0;
  changed_.notify_one();
  if (!thread_.joinable()) thread_ = std::thread(&PushQueue::run, this);
}

void PushQueue::add(PushRequest request) {
  const std::lock_guard lock(mutex_);
  bytes_ += request.body.size();
  requests_.push_back(std::move(request));
  drop_excess();
  changed_.notify_one();
}

// The newest request stays even if it is over the limit alone.
void PushQueue::drop_excess() {
  while (!requests_.empty()) {
    const PushRequest& oldest = requests_.front();
    const bool too_old = monotonic_ns() - oldest.made_ns > kOldestAcceptedNs;
    if (!too_old && (bytes_ <= max_bytes_ || requests_.size() == 1)) return;
    dropped_[too_old ? "too_old" : "queue_full"] += oldest.samples;
    bytes_ -= oldest.body.size();
    requests_.pop_front();
  }
}

void PushQueue::run() {
  pthread_setname_np(pthread_self(), "bpfsamp-push");
  std::unique_lock lock(mutex_);
  while (true) {
    drop_excess();
    changed_.wait(lock, [this] { return stopping_ || !requests_.empty(); });
    if (requests_.empty() || monotonic_ns() >= give_up_ns_) return;
    PushRequest request = std::move(requests_.front());
    requests_.pop_front();
    const std::shared_ptr<PushClient> client = client_;
    const bool is_last_try = stopping_;
    lock.unlock();
    const Delivery delivery = client->post(request.body, give_up_ns_);
    lock.lock();
    const milliseconds pause = settle(std::move(request), delivery);
    if (is_last_try && pause.count() > 0) return;
    changed_.wait_for(lock, pause, [&] { return stopping_ || client_ != client; });
  }
}

milliseconds PushQueue::settle(PushRequest request, const Delivery& delivery) {
  if (delivery.outcome == Delivery::Outcome::kAccepted) {
    if (std::exchange(failures_in_a_row_, 0) > 0) log::note("pushing works again");
    sent_ += request.samples;
    bytes_ -= request.body.size();
    return {};
  }
  ++failures_;
  if (++failures_in_a_row_ == 1) log::warning("cannot push: " + delivery.problem);
  if (delivery.outcome == Delivery::Outcome::kRejected) {
    dropped_["rejected"] += request.samples;
    bytes_ -= request.body.size();
    return {};
  }
  requests_.push_front(std::move(request));
  return std::max<milliseconds>(back_off(failures_in_a_row_),
                                std::min(delivery.retry_after, kLongestRetryAfter));
}

void PushQueue::write(MetricsPage& page) const {
  const std::lock_guard lock(mutex_);
  page.add({"bpfsamp_push_sent_samples_total", "Samples that the profile store accepted."}, {},
           sent_);
  for (const auto& [reason, samples] : dropped_) {
    page.add({"bpfsamp_push_dropped_samples_total", "Samples that never reached the store."},
             {{"reason", reason}}, samples);
  }
  page.add({"bpfsamp_push_failures_total", "Push requests that failed."}, {}, failures_);
  page.add(
      {"bpfsamp_push_queue_bytes", "Requests that wait to be sent.", prometheus::MetricType::Gauge},
      {}, bytes_);
}

}  // namespace bpfsamp::exporting
