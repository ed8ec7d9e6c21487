#pragma once

#include <cstdint>
#include <string>

#include "profile/builder.h"
#include "serve/http_message.h"
#include "serve/live_query.h"
#include "serve/selection.h"

namespace bpfsamp::serve {

// A request for a profile of the coming seconds: the sum of the windows between two ends that it
// asks for.
class Pull {
 public:
  Pull(uint64_t request, LiveQuery& query, Selection selection);

  [[nodiscard]] uint64_t request() const { return request_; }
  // By name, since a reload may replace the query.
  [[nodiscard]] bool is_of(const LiveQuery& query) const { return query.settings().name == query_; }
  // Whether the window before its own is still open, or being named.
  [[nodiscard]] bool is_starting() const { return is_starting_; }
  // When end_if_due() has something to do.
  [[nodiscard]] uint64_t due_ns() const { return due_ns_; }
  void end_if_due(LiveQuery& query);

  // Gives whether the profile is whole.
  bool add(const LiveQuery::Window& window);
  [[nodiscard]] Response finish();

 private:
  uint64_t request_;
  std::string query_;
  Selection selection_;
  uint64_t after_;
  uint64_t last_ = UINT64_MAX;
  uint64_t due_ns_ = UINT64_MAX;
  bool is_starting_ = true;
  profile::Builder sum_;
};

[[nodiscard]] Response pprof_response(const profile::Profile& profile);

}  // namespace bpfsamp::serve
