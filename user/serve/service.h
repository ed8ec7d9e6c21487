#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/fd.h"
#include "export/push_queue.h"
#include "profile/builder.h"
#include "serve/history_requests.h"
#include "serve/http_server.h"
#include "serve/live_query.h"
#include "serve/pull.h"
#include "serve/selection.h"
#include "serve/settings.h"

namespace bpfsamp::serve {

// One that this host cannot run.
struct SkippedQuery {
  std::string name;
  bool only_counts = false;
  Error why;

  void warn() const;
};

// Hands each window of samples to all that want it: series, history, waiting requests and the push.
// Windows are named on other threads, and this one waits for them only briefly.
class Service {
 public:
  // What can be checked without privileges and without taking the port.
  [[nodiscard]] static Result<std::vector<SkippedQuery>> check(Settings settings);

  // Starts the service or changes it. After an error it runs as before.
  [[nodiscard]] Status apply(Settings settings);
  // Does what is due, then waits for a client, the next deadline or the descriptor `wake`.
  void step(int wake);
  // Ends sampling, and hands out what is left.
  void flush();

  void set_config_is_current(bool current) { config_is_current_ = current; }
  [[nodiscard]] bool names_containers() const;

 private:
  static constexpr uint64_t kNamingPatienceNs = 5'000'000'000;  // Half of Prometheus's own.

  // What a query has sampled since its last push.
  struct Unpushed {
    profile::Builder sum;
    uint64_t last_window = UINT64_MAX;
  };
  // Gives no response if the request is answered later.
  using Responder = std::function<std::optional<Response>()>;
  // A request that is answered when some windows that have ended are named, or else without them.
  struct Waiter {
    uint64_t request;
    std::vector<std::pair<const LiveQuery*, uint64_t>> windows;
    uint64_t deadline_ns;
    Responder respond;
  };

  Result<std::unique_ptr<LiveQuery>> prepare_query(const QuerySettings& wanted);
  void replace_queries(const std::vector<QuerySettings>& wanted,
                       std::vector<std::unique_ptr<LiveQuery>> prepared);
  void retire(LiveQuery& query);
  void on_window(LiveQuery& query, const LiveQuery::Window& window);
  Unpushed& unpushed_of(const LiveQuery& query);
  void push(const LiveQuery& query);
  void refuse_pulls(const LiveQuery* query, const std::string& why);
  void answer_waiters(uint64_t now);
  void deliver_until(const std::function<bool()>& is_done, uint64_t patience_ns);
  void catch_up();
  void finish_sending();

  // In endpoints.cpp.
  std::optional<Response> handle(const Request& request);
  Result<LiveQuery*> query_for(const Selection& selection);
  Result<std::optional<Response>> profile_or_page(const Request& request);
  Result<std::optional<Response>> begin_pull(const Request& request, Selection selection);
  Result<std::optional<Response>> ask_history(const Request& request, HistoryQuestion question);
  std::optional<Response> when_fresh(const Request& request, const LiveQuery* only,
                                     Responder respond);
  Response metrics();

  // Made before any setting is read, since it forks. Its failure is told after mistakes in those.
  const Result<sampler::Shared> shared_ = sampler::Shared::start();
  Settings settings_;
  History history_;
  HistoryRequests history_requests_;
  std::vector<std::unique_ptr<LiveQuery>> queries_;
  std::vector<SkippedQuery> skipped_;
  std::map<std::string, Unpushed> unpushed_;  // By query.
  std::vector<Pull> pulls_;
  std::vector<Waiter> waiters_;
  std::optional<exporting::PushQueue> push_queue_;
  Fd listener_;
  std::unique_ptr<HttpServer> http_;
  uint64_t start_unix_ns_ = 0;
  uint64_t next_push_ns_ = 0;
  uint64_t last_scrape_ns_ = 0;
  uint64_t next_trim_ns_ = 0;
  bool config_is_current_ = true;
};

}  // namespace bpfsamp::serve
