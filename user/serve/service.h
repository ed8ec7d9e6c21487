#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/fd.h"
#include "export/push_queue.h"
#include "profile/builder.h"
#include "serve/http_server.h"
#include "serve/live_query.h"
#include "serve/selection.h"
#include "serve/settings.h"

namespace bpfsamp::serve {

// Hands each window of samples to all that want it: series, history, waiting requests and the push.
// Windows end only when someone needs one to, so an unwatched service does almost nothing.
class Service {
 public:
  // What can be checked without privileges and without taking the port.
  [[nodiscard]] static Status check(const Settings& settings);

  // Starts the service or changes it. After an error it runs as before.
  [[nodiscard]] Status apply(Settings settings);
  // Does what is due, then waits for a client, the next deadline or the descriptor `wake`.
  void step(int wake);
  // Ends sampling, and hands out what is left.
  void flush();

  void set_config_is_current(bool current) { config_is_current_ = current; }
  [[nodiscard]] bool names_containers() const;

 private:
  struct Feed {
    std::unique_ptr<LiveQuery> query;
    std::optional<profile::Builder> unpushed;
  };
  // A request for a profile, while its window lasts.
  struct Pull {
    uint64_t request;
    const LiveQuery* query;
    Selection selection;
    uint64_t end_ns;
    profile::Builder sum;
  };

  void replace_queries(const std::vector<QuerySettings>& wanted,
                       std::vector<std::unique_ptr<LiveQuery>> started);
  void retire(Feed& feed);
  void take(Feed& feed);
  void refresh(Feed& feed);
  void push(Feed& feed);
  void answer_pulls(const LiveQuery* query, uint64_t due_ns);
  void finish_sending();

  // In endpoints.cpp.
  std::optional<Response> handle(const Request& request);
  Result<Feed*> feed_for(const Selection& selection);
  Result<std::optional<Response>> begin_pull(const Request& request);
  Result<std::optional<Response>> flame_graph(const Request& request);
  Response metrics();

  Settings settings_;
  std::vector<Feed> feeds_;
  std::vector<Pull> pulls_;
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
