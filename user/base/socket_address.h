#pragma once

#include <sys/socket.h>

#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/result.h"

namespace bpfsamp {

struct SocketAddress {
  sockaddr_storage socket{};
  socklen_t size = 0;

  // "HOST:PORT", "[IPv6]:PORT", ":PORT" for every interface, or a bare port on loopback.
  [[nodiscard]] static Result<SocketAddress> parse(std::string_view text);
  [[nodiscard]] static SocketAddress of(const Fd& listener);

  [[nodiscard]] Result<Fd> listen() const;
  [[nodiscard]] std::string host() const;
  [[nodiscard]] std::string text() const;
};

// "host" of "host:80", and "::1" of "[::1]:80".
[[nodiscard]] std::string_view host_part(std::string_view authority);
// These two ask no resolver.
[[nodiscard]] bool is_ip_literal(std::string_view host);
[[nodiscard]] bool is_loopback(std::string_view host);
[[nodiscard]] std::string this_host_name();

}  // namespace bpfsamp
