#pragma once

#include <deque>
#include <memory>

#include "serve/history.h"
#include "serve/history_answer.h"
#include "serve/http_server.h"

namespace bpfsamp::serve {

// Answers requests about the past one at a time, which bounds their memory, and on another thread,
// since they take long and wait for the disk.
class HistoryRequests {
 public:
  // Gives a response only if it turns the request away.
  [[nodiscard]] std::optional<Response> add(uint64_t request, HistoryQuestion question);
  // Sends the answer that is ready and starts on the next. Call it every few seconds, and when the
  // descriptor is readable.
  void step(History& history, HttpServer& http);
  [[nodiscard]] int poll_fd() const;
  [[nodiscard]] bool empty() const { return waiting_.empty(); }
  void refuse_all(HttpServer& http, const std::string& why);

 private:
  struct Waiting {
    uint64_t request;
    HistoryQuestion question;
    int attempts = 0;
  };
  struct Job;

  [[nodiscard]] bool is_stuck() const;
  void start(const History& history);
  void finish(History& history, HttpServer& http);

  std::deque<Waiting> waiting_;
  std::shared_ptr<Job> job_;    // Shared with its thread, which a hung disk may keep for ever.
  bool job_is_wanted_ = false;  // Then it is that of the first request.
};

}  // namespace bpfsamp::serve
