#include "export/push_queue.h"

#include <algorithm>
#include <random>

#include <fmt/core.h>

#include "base/log.h"
#include "base/threads.h"
#include "base/time.h"

namespace bpfsamp::exporting {
namespace {

using Outcome = Delivery::Outcome;
using std::chrono::milliseconds;
using std::chrono::nanoseconds;

constexpr uint64_t kLastChanceNs = 3'000'000'000;
constexpr uint64_t kOldestAcceptedNs = 55 * 60'000'000'000;  // Pyroscope takes an hour.
constexpr uint64_t kWarnEveryNs = 10 * 60'000'000'000;
constexpr std::chrono::seconds kLongestRetryAfter{300};

struct BackOff {
  milliseconds first;
  int factor;
  milliseconds longest;

  // Between half and all of the time, so that a fleet does not come back at once.
  [[nodiscard]] milliseconds after(int failures) const {
    milliseconds time = first;
    for (; failures > 1 && time < longest; --failures) time = std::min(time * factor, longest);
    return time - milliseconds(std::random_device()() % (time.count() / 2));
  }
};

constexpr BackOff kWhileUnreachable{milliseconds(500), 2, std::chrono::minutes(1)};
// Short at first: finding one throttled series among many takes a dozen requests.
constexpr BackOff kWhileSearching{milliseconds(50), 2, std::chrono::minutes(1)};
// Steep, since each interval adds another request with that series.
constexpr BackOff kOfRefusedSeries{milliseconds(1000), 4, std::chrono::minutes(15)};

std::shared_ptr<const PushRequest> part_of(const PushRequest& request, size_t from, size_t to) {
  const auto at = [&](size_t index) {
    return request.series.begin() + static_cast<ptrdiff_t>(index);
  };
  return std::make_shared<PushRequest>(std::vector(at(from), at(to)), request.made_unix_ns);
}

// Null unless the store named some, but not all, of its series.
std::shared_ptr<const PushRequest> failed_part_of(const PushRequest& request,
                                                  const Delivery& delivery) {
  PushRequest failed{.made_unix_ns = request.made_unix_ns};
  std::ranges::copy_if(
      request.series, std::back_inserter(failed.series),
      [&](const PushSeries& one) { return delivery.failed_series.contains(one.id); });
  if (failed.series.empty() || failed.series.size() == request.series.size()) return nullptr;
  return std::make_shared<PushRequest>(std::move(failed));
}

}  // namespace

PushQueue::~PushQueue() {
  if (!thread_.joinable()) return;
  give_up_ns_ = monotonic_ns() + kLastChanceNs;
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    paused_until_ns_ = 0;
    for (Entry& entry : entries_) entry.due_ns = 0;
    ++changes_;
  }
  changed_.notify_one();
  thread_.join();
}

void PushQueue::configure(std::unique_ptr<PushClient> client, size_t max_bytes,
                          const std::string& store_folder) {
  const std::lock_guard lock(mutex_);
  client_ = std::move(client);
  max_bytes_ = max_bytes;
  spool_folder_ = store_folder.empty() ? "" : store_folder + "/push";
  failures_in_a_row_ = 0;
  paused_until_ns_ = 0;
  ++changes_;
  changed_.notify_one();
  if (!thread_.joinable()) thread_ = std::thread(&PushQueue::run, this);
}

void PushQueue::add(PushRequest request) {
  const std::lock_guard lock(mutex_);
  enqueue({std::make_shared<PushRequest>(std::move(request))});
  drop_excess();
  ++changes_;
  changed_.notify_one();
}

void PushQueue::enqueue(Entry entry) {
  const auto made = [](const Entry& one) { return one.request->made_unix_ns; };
  bytes_ += entry.request->bytes();
  const auto place = std::ranges::upper_bound(entries_, made(entry), {}, made);
  entries_.insert(place, std::move(entry));
}

// The newest request stays even if it is over the limit alone.
void PushQueue::drop_excess() {
  while (!entries_.empty()) {
    const PushRequest& oldest = *entries_.front().request;
    const bool too_old = oldest.made_unix_ns + kOldestAcceptedNs < unix_ns();
    if (!too_old && (bytes_ <= max_bytes_ || entries_.size() == 1)) return;
    dropped_[too_old ? "too_old" : "queue_full"] += oldest.samples();
    bytes_ -= oldest.bytes();
    entries_.pop_front();
  }
}

void PushQueue::follow_spool_folder(Lock& lock) {
  const std::string folder = spool_folder_;
  if (folder == (spool_ ? spool_->folder() : "")) return;
  lock.unlock();
  if (spool_) spool_->keep_only({});  // Its requests are still in the queue.
  folder.empty() ? spool_.reset() : void(spool_.emplace(folder));
  std::vector<PushRequest> saved = spool_ ? spool_->load() : std::vector<PushRequest>();
  lock.lock();
  for (PushRequest& request : saved) enqueue({std::make_shared<PushRequest>(std::move(request))});
}

uint64_t PushQueue::save_waiting(Lock& lock) {
  PushSpool::Requests waiting;
  uint64_t unsaved = 0;
  for (const Entry& entry : entries_) {
    waiting.push_back(entry.request);
    unsaved += entry.request->samples();
  }
  lock.unlock();
  if (spool_) unsaved = spool_->keep_only(waiting);
  lock.lock();
  return unsaved;
}

void PushQueue::run() {
  become_background_thread("bpfsamp-push");
  Lock lock(mutex_);
  while (true) {
    follow_spool_folder(lock);
    drop_excess();
    const uint64_t now = monotonic_ns();
    const auto due_ns = [&](const Entry& entry) {
      return std::max({entry.due_ns, paused_until_ns_, now});
    };
    const auto next = std::ranges::min_element(entries_, {}, due_ns);
    const uint64_t wait_ns = next == entries_.end() ? kOldestAcceptedNs : due_ns(*next) - now;
    if (stopping_ && (wait_ns > 0 || now >= give_up_ns_)) break;
    if (wait_ns == 0) {
      send(lock, next);
      continue;
    }
    // Only what has to wait reaches the disk.
    const uint64_t changes = changes_;
    save_waiting(lock);
    changed_.wait_for(lock, nanoseconds(wait_ns), [&] { return changes_ != changes; });
  }
  if (const uint64_t unsaved = save_waiting(lock); unsaved > 0) {
    log::warning(fmt::format("{} samples were never pushed", unsaved));
  } else if (!entries_.empty()) {
    log::note("unsent pushes wait for the next start in " + spool_folder_);
  }
}

void PushQueue::send(Lock& lock, const std::deque<Entry>::iterator& next) {
  Entry entry = std::move(*next);
  entries_.erase(next);
  const std::shared_ptr<PushClient> client = client_;
  lock.unlock();
  const Delivery delivery = client->post(entry.request->body(), give_up_ns_);
  if (spool_ && delivery.outcome == Outcome::kAccepted) spool_->remove(*entry.request);
  lock.lock();
  bytes_ -= entry.request->bytes();
  settle(std::move(entry), delivery);
}

void PushQueue::pause_for(nanoseconds time) {
  paused_until_ns_ = std::max<uint64_t>(paused_until_ns_, monotonic_ns() + time.count());
}

// The whole queue pauses only for what concerns it all. A series that is refused waits alone.
void PushQueue::settle(Entry entry, const Delivery& delivery) {
  const uint64_t now = monotonic_ns();
  if (delivery.outcome == Outcome::kAccepted) {
    sent_ += entry.request->samples();
    failures_in_a_row_ = 0;
    if (entries_.empty() && std::exchange(next_warning_ns_, 0) != 0)
      log::note("pushing works again");
    return;
  }
  ++failures_;
  if (now >= next_warning_ns_) {
    log::warning("cannot push: " + delivery.problem);
    next_warning_ns_ = now + kWarnEveryNs;
  }
  const auto failed = failed_part_of(*entry.request, delivery);
  if (failed) {
    sent_ += entry.request->samples() - failed->samples();
    failures_in_a_row_ = 0;
    entry.request = failed;
  }
  if (delivery.outcome == Outcome::kRejected) {
    dropped_["rejected"] += entry.request->samples();
    return;
  }
  pause_for(std::min(delivery.retry_after, kLongestRetryAfter));
  const size_t count = entry.request->series.size();
  if (delivery.outcome == Outcome::kTryAgain && !failed) {
    pause_for(kWhileUnreachable.after(++failures_in_a_row_));
  } else if (count > 1 && delivery.failed_series.empty()) {
    pause_for(kWhileSearching.after(++failures_in_a_row_));
    enqueue({part_of(*entry.request, 0, count / 2)});
    entry.request = part_of(*entry.request, count / 2, count);
  } else {
    entry.due_ns = now + nanoseconds(kOfRefusedSeries.after(++entry.refusals)).count();
  }
  enqueue(std::move(entry));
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
