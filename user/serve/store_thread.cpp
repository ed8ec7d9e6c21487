#include "serve/store_thread.h"

#include <malloc.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include <fmt/core.h>

#include "base/files.h"
#include "base/log.h"
#include "base/threads.h"
#include "base/time.h"
#include "base/timed_calls.h"
#include "report/stores.h"
#include "store/writer.h"

namespace bpfsamp::serve {
namespace {

constexpr size_t kMostUnwrittenBytes = 8 * kMiB;
constexpr uint64_t kRoundEveryNs = 60'000'000'000;
constexpr uint64_t kHungAfterNs = 30'000'000'000;
constexpr uint64_t kMergeBackOffNs = 600'000'000'000;

}  // namespace

struct StoreThread::State {
  explicit State(const std::string& path) : folder(path), writer(path) {}

  void run() {
    become_background_thread("bpfsamp-store");
    const Status first = writer.open();
    std::unique_lock lock(mutex);
    listing = writer.listing();
    opened = first;
    busy_since_ns = 0;
    for (bool is_last = false; !is_last;) {
      changed.notify_all();
      changed.wait(lock, [this] { return is_due || is_stopping; });
      is_last = is_stopping;
      is_due = false;
      busy_since_ns = last_round_ns = monotonic_ns();
      lock.unlock();
      const Status status = round();
      lock.lock();
      busy_since_ns = 0;
      report(status);
    }
    writer = store::Writer(folder);  // Unlocks it.
    is_done = true;
    changed.notify_all();
  }

  // One merge at most, so that new files never wait long.
  Status round() try {
    TRY(writer.open());
    std::unique_lock lock(mutex);
    const auto unreadable = std::exchange(suspects, {});
    const auto [limits, now] = std::pair(wanted_limits, time);
    lock.unlock();
    if (!unreadable.empty()) TRY(writer.list_again());
    Status status = write_waiting();
    const auto keep_first = [&status](const Status& next) {
      if (status) status = next;
    };
    for (const auto& [path, why] : unreadable) {
      if (store::is_damage(why)) keep_first(writer.set_aside(path, why));
    }
    bool has_merged = false;
    if (status && now && !is_stopping && monotonic_ns() >= next_merge_ns) {
      const Result<bool> merged = writer.merge_next(*now);
      has_merged = merged.value_or(false);
      merge_status = merged.map([](bool) {});
      if (!merged) next_merge_ns = monotonic_ns() + kMergeBackOffNs;
      if (has_merged) malloc_trim(0);
    }
    publish();
    if (now) keep_first(writer.prune(limits, *now));
    keep_first(merge_status);
    lock.lock();
    listing = writer.listing();
    // After damage the next merge waits, or a disk that spoils all it gets would keep this busy.
    const bool found_damage =
        std::exchange(damaged, writer.files_set_aside()) != writer.files_set_aside();
    is_due |= has_merged && !found_damage;
    return status;
  } catch (const std::bad_alloc&) {
    return system_failure("cannot keep " + folder, ENOMEM);
  }

  void publish() {
    const std::lock_guard lock(mutex);
    listing = writer.listing();
  }

  Status write_waiting() {
    for (std::unique_lock lock(mutex); !waiting.empty(); waiting.pop_front()) {
      store::StoredFile file = waiting.front();
      lock.unlock();
      TRY(writer.append(std::move(file)));
      lock.lock();
      listing = writer.listing();
    }
    return {};
  }

  // With the mutex held. One message for each outage.
  void report(const Status& status) {
    if (!status) ++failures;
    if (std::exchange(works, status.has_value()) == status.has_value()) return;
    if (status) return log::note(fmt::format("the store in {} works again", folder));
    log::warning(fmt::format("the store: {}; sampling goes on", status.error().cause));
  }

  void report_hang() {
    if (works) report(failure(fmt::format("the disk of {} does not answer", folder)));
  }

  const std::string folder;
  store::Writer writer;  // These three are the thread's own.
  Status merge_status;
  uint64_t next_merge_ns = 0;
  std::atomic<bool> is_stopping = false;

  std::mutex mutex;  // Guards all below.
  std::condition_variable changed;
  store::Listing listing;
  std::deque<store::StoredFile> waiting;
  std::vector<std::pair<std::string, Error>> suspects;
  store::Limits wanted_limits;
  std::optional<store::Now> time;  // Nothing is merged or deleted before the limits are known.
  std::optional<Status> opened;
  bool is_due = false;
  bool is_done = false;
  bool works = true;
  uint64_t busy_since_ns = monotonic_ns();
  uint64_t last_round_ns = 0;
  uint64_t failures = 0;
  uint64_t damaged = 0;
  uint64_t dropped_ns = 0;
};

Result<std::unique_ptr<StoreThread>> StoreThread::start(const std::string& folder) {
  const auto state = std::make_shared<State>(folder);
  std::unique_ptr<StoreThread> owner(new StoreThread(state));
  std::thread([state] { state->run(); }).detach();
  std::unique_lock lock(state->mutex);
  if (!state->changed.wait_for(lock, kFilePatience, [&] { return state->opened.has_value(); })) {
    state->report_hang();
  } else if (const Status opened = *state->opened; opened || store::may_pass(opened.error())) {
    state->report(opened);
  } else {
    state->works = false;  // The caller tells.
    Error error = opened.error();
    if (error.fix.empty()) error.fix = "give --store a folder that this user may write in";
    return Unexpected(std::move(error));
  }
  return owner;
}

StoreThread::~StoreThread() {
  std::unique_lock lock(state_->mutex);
  state_->is_stopping = true;
  state_->changed.notify_all();
  state_->changed.wait_for(lock, kFilePatience, [this] { return state_->is_done; });
  uint64_t lost_ns = 0;
  for (const store::StoredFile& file : state_->waiting) lost_ns += file.to_ns - file.from_ns;
  if (lost_ns > 0)
    log::warning(fmt::format("{:.0f} s of profiles never reached {}",
                             static_cast<double>(lost_ns) / 1e9, state_->folder));
}

void StoreThread::add(store::StoredFile file) {
  const std::lock_guard lock(state_->mutex);
  std::deque<store::StoredFile>& waiting = state_->waiting;
  waiting.push_back(std::move(file));
  size_t bytes = 0;
  for (const store::StoredFile& each : waiting) bytes += each.bytes;
  // The first may be on its way to the disk.
  for (; bytes > kMostUnwrittenBytes && waiting.size() > 2; waiting.erase(waiting.begin() + 1)) {
    bytes -= waiting[1].bytes;
    state_->dropped_ns += waiting[1].to_ns - waiting[1].from_ns;
  }
  state_->is_due = true;
  state_->changed.notify_all();
}

void StoreThread::note_unreadable(const std::string& path, const Error& why) {
  const std::lock_guard lock(state_->mutex);
  if (std::ranges::count(state_->suspects, path, &std::pair<std::string, Error>::first) > 0) return;
  state_->suspects.emplace_back(path, why);
  state_->is_due = true;
  state_->changed.notify_all();
}

void StoreThread::step(store::Limits limits, store::Now now) {
  const std::lock_guard lock(state_->mutex);
  const uint64_t clock_ns = monotonic_ns();
  if (state_->busy_since_ns != 0 && clock_ns - state_->busy_since_ns > kHungAfterNs)
    state_->report_hang();
  const bool is_new = !state_->time || state_->wanted_limits != limits;
  state_->time = now;
  state_->wanted_limits = limits;
  if (!is_new && clock_ns - state_->last_round_ns < kRoundEveryNs) return;
  state_->is_due = true;
  state_->changed.notify_all();
}

std::pair<store::Listing, std::deque<store::StoredFile>> StoreThread::contents() const {
  const std::lock_guard lock(state_->mutex);
  return {state_->listing, state_->waiting};
}

void StoreThread::write_metrics(exporting::MetricsPage& page) const {
  constexpr auto kGauge = prometheus::MetricType::Gauge;
  const std::lock_guard lock(state_->mutex);
  const store::Listing& listing = state_->listing;
  page.add({"bpfsamp_store_up", "0 while the store cannot be written.", kGauge}, {},
           state_->works ? 1 : 0);
  page.add({"bpfsamp_store_bytes", "The room that the store's results take.", kGauge}, {},
           bytes_on_disk(listing));
  if (!listing.files.empty())
    page.add({"bpfsamp_store_oldest_timestamp_seconds", "The start of the oldest result.", kGauge},
             {}, static_cast<double>(report::span_of(listing).from_ns) / 1e9);
  page.add({"bpfsamp_store_failures_total", "Attempts to change the store that failed."}, {},
           state_->failures);
  page.add({"bpfsamp_store_damaged_files_total", "Files that were found damaged and set aside."},
           {}, state_->damaged);
  page.add(
      {"bpfsamp_store_dropped_seconds_total", "Profiled time that waited too long for the disk."},
      {}, static_cast<double>(state_->dropped_ns) / 1e9);
}

}  // namespace bpfsamp::serve
