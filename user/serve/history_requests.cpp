#include "serve/history_requests.h"

#include <malloc.h>
#include <sys/eventfd.h>

#include <atomic>
#include <thread>

#include "base/threads.h"
#include "base/time.h"

namespace bpfsamp::serve {
namespace {

constexpr size_t kMostHistoryRequests = 32;
constexpr uint64_t kReadPatienceNs = 60'000'000'000;
constexpr char kStuckReading[] =
    "reading the history has taken over a minute; check the store's disk";

}  // namespace

struct HistoryRequests::Job {
  const Fd signal{eventfd(0, EFD_CLOEXEC)};
  const uint64_t start_ns = monotonic_ns();
  HistoryAnswer answer;
  std::atomic<bool> is_done = false;
};

std::optional<Response> HistoryRequests::add(uint64_t request, HistoryQuestion question) {
  if (waiting_.size() == kMostHistoryRequests) {
    Response busy = refusal(429, "too many requests wait for the history; try again later");
    busy.headers.emplace_back("Retry-After", "5");
    return busy;
  }
  if (is_stuck()) return refusal(503, kStuckReading);
  waiting_.push_back({request, std::move(question)});
  return std::nullopt;
}

bool HistoryRequests::is_stuck() const {
  return job_ && !job_->is_done && monotonic_ns() - job_->start_ns > kReadPatienceNs;
}

int HistoryRequests::poll_fd() const { return job_ ? job_->signal.get() : -1; }

void HistoryRequests::step(History& history, HttpServer& http) {
  if (is_stuck()) refuse_all(http, kStuckReading);
  if (job_ && job_->is_done) finish(history, http);
  if (job_) return;
  for (; !waiting_.empty() && http.client_left(waiting_.front().request); waiting_.pop_front())
    http.answer(waiting_.front().request, refusal(503, "the client has left"));
  if (!waiting_.empty()) start(history);
}

void HistoryRequests::start(const History& history) {
  // A merge takes files away, and the next listing has its result. Those that stay missing were
  // deleted by someone else.
  constexpr int kMostAttempts = 3;
  Waiting& next = waiting_.front();
  next.question.skips_missing_files = ++next.attempts == kMostAttempts;
  job_ = std::make_shared<Job>();
  job_is_wanted_ = true;
  std::thread([job = job_, question = next.question,
               listing = history.contents(next.question.queries)] {
    become_background_thread("bpfsamp-history");
    try {
      job->answer = answer(question, listing);
    } catch (const std::bad_alloc&) {
      job->answer = {refusal(503, "there is too little memory for that span; ask for less")};
    }
    malloc_trim(0);
    job->is_done = true;
    eventfd_write(job->signal.get(), 1);
  }).detach();
}

void HistoryRequests::finish(History& history, HttpServer& http) {
  HistoryAnswer answer = std::move(std::exchange(job_, nullptr)->answer);
  for (const auto& [path, why] : answer.unreadable) history.note_unreadable(path, why);
  if (!job_is_wanted_ || !answer.response) return;
  http.answer(waiting_.front().request, std::move(*answer.response));
  waiting_.pop_front();
}

void HistoryRequests::refuse_all(HttpServer& http, const std::string& why) {
  for (const Waiting& each : std::exchange(waiting_, {}))
    http.answer(each.request, refusal(503, why));
  job_is_wanted_ = false;
}

}  // namespace bpfsamp::serve
