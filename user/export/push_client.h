#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "base/files.h"
#include "base/result.h"

namespace bpfsamp::exporting {

struct PushSettings {
  std::string url;  // Empty: no push.
  std::string token_file;
  std::string user;  // Makes the token a password.
  std::string tenant;
  std::string ca_file;
  std::map<std::string, std::string> labels;
  std::chrono::nanoseconds interval = std::chrono::seconds(15);
  std::chrono::nanoseconds timeout = std::chrono::seconds(10);
  size_t queue_bytes = 8 * kMiB;
};

struct Delivery {
  enum class Outcome { kAccepted, kTryAgain, kThrottled, kRejected };

  Outcome outcome = Outcome::kAccepted;
  std::string problem;
  std::chrono::seconds retry_after{0};
  std::set<std::string> failed_series;  // If it names any, the others were accepted.
};

// Posts to Pyroscope's push.v1 API through libcurl.
class PushClient {
 public:
  // Checks the URL and the files, and sends nothing. `insecure` allows a token in plain text.
  [[nodiscard]] static Result<std::unique_ptr<PushClient>> create(const PushSettings& push,
                                                                  bool insecure);
  ~PushClient();

  // Gives up within a second of the monotonic time `give_up_ns`, which may change meanwhile.
  [[nodiscard]] Delivery post(const std::string& body, const std::atomic<uint64_t>& give_up_ns);

 private:
  struct State;
  explicit PushClient(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace bpfsamp::exporting
