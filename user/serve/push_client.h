#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <string>

#include "base/result.h"
#include "serve/settings.h"

namespace bpfsamp::serve {

struct Delivery {
  enum class Outcome { kAccepted, kTryAgain, kRejected };

  Outcome outcome = Outcome::kAccepted;
  std::string problem;
  std::chrono::seconds retry_after{0};
};

// Posts to Pyroscope's push.v1 API through libcurl.
class PushClient {
 public:
  // Checks the URL and the files, and sends nothing.
  [[nodiscard]] static Result<std::unique_ptr<PushClient>> create(const Settings& settings);
  ~PushClient();

  // Gives up within a second of the monotonic time `give_up_ns`, which may change meanwhile.
  [[nodiscard]] Delivery post(const std::string& body, const std::atomic<uint64_t>& give_up_ns);

 private:
  struct State;
  explicit PushClient(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace bpfsamp::serve
