#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/result.h"

namespace bpfsamp::helper {

// Messages over a Unix socket, each with at most one descriptor. The two sides take turns.
class Channel {
 public:
  Channel() = default;
  explicit Channel(Fd socket) : socket_(std::move(socket)) {}
  [[nodiscard]] static Result<std::pair<Channel, Channel>> make_pair();

  [[nodiscard]] int fd() const { return socket_.get(); }
  [[nodiscard]] bool send(std::string_view bytes, int passed_fd = -1) const;
  // Empty once the other side has gone. Without `passed`, a descriptor is refused.
  [[nodiscard]] std::optional<std::string> receive(Fd* passed = nullptr) const;

 private:
  Fd socket_;
};

}  // namespace bpfsamp::helper
