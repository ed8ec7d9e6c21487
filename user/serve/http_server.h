#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "base/fd.h"
#include "base/result.h"
#include "serve/http_message.h"
#include "serve/settings.h"

namespace bpfsamp::serve {

// HTTP and TLS on the caller's thread. No client holds a thread, and where connections or unsent
// bytes run short the stalest client makes way, so slow ones cannot lock others out.
class HttpServer {
 public:
  // Gives no response if it will call answer() later.
  using Handler = std::function<std::optional<Response>(const Request&)>;

  // With an invalid `listener`, this only tries the certificate and the key.
  [[nodiscard]] static Result<std::unique_ptr<HttpServer>> start(const Fd& listener,
                                                                 const ListenSettings& settings,
                                                                 Handler handler);
  ~HttpServer();

  // Call run() when the descriptor is readable or the time has passed.
  [[nodiscard]] int poll_fd() const;
  [[nodiscard]] uint64_t patience_ns() const;
  void run();

  void answer(uint64_t request, Response response);
  [[nodiscard]] bool client_left(uint64_t request) const;
  [[nodiscard]] bool is_sending() const;

 private:
  struct State;
  explicit HttpServer(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace bpfsamp::serve
