#include "base/socket_address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/utsname.h>

#include <array>
#include <cstring>

#include <fmt/core.h>

#include "base/text.h"

namespace bpfsamp {

Result<SocketAddress> SocketAddress::parse(std::string_view text) {
  text = trim(text);
  const size_t colon = text.rfind(':');
  const std::string port(text.substr(colon + 1));
  std::string host(colon == std::string_view::npos ? "127.0.0.1" : host_part(text));
  if (host.empty()) host = "0.0.0.0";
  if (lower_case(host) == "localhost") host = "127.0.0.1";
  const char* const fix = "give HOST:PORT, as in 127.0.0.1:9747 or [::1]:9747";
  const bool one_colon = text.starts_with('[') || text.find(':') == colon;
  if (parse_digits(port, 10).value_or(UINT64_MAX) > UINT16_MAX || !one_colon ||
      text.find('/') != std::string_view::npos) {
    return mistake(fmt::format("--listen '{}' is not an address with a port", text), fix);
  }
  const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int code = getaddrinfo(host.c_str(), port.c_str(), &wanted, &found); code != 0) {
    return mistake(fmt::format("--listen '{}': {}", text, gai_strerror(code)), fix);
  }
  SocketAddress address{.size = found->ai_addrlen};
  std::memcpy(&address.socket, found->ai_addr, address.size);
  freeaddrinfo(found);
  return address;
}

SocketAddress SocketAddress::of(const Fd& listener) {
  SocketAddress address{.size = sizeof address.socket};
  getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address.socket), &address.size);
  return address;
}

Result<Fd> SocketAddress::listen() const {
  Fd listener(::socket(socket.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (listener.valid() &&
      setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
      bind(listener.get(), reinterpret_cast<const sockaddr*>(&socket), size) == 0 &&
      ::listen(listener.get(), SOMAXCONN) == 0) {
    return listener;
  }
  const int cause = errno;
  Unexpected error = system_failure("cannot listen on " + text(), cause);
  if (cause == EADDRINUSE) error.value().fix = "stop what listens there, or change --listen";
  return error;
}

std::string SocketAddress::host() const {
  std::array<char, NI_MAXHOST> name{};
  getnameinfo(reinterpret_cast<const sockaddr*>(&socket), size, name.data(), name.size(), nullptr,
              0, NI_NUMERICHOST);
  return name.data();
}

std::string SocketAddress::text() const {
  // Both families keep the port in the same place.
  const uint16_t port = ntohs(reinterpret_cast<const sockaddr_in*>(&socket)->sin_port);
  return fmt::format("{}:{}", socket.ss_family == AF_INET6 ? '[' + host() + ']' : host(), port);
}

std::string_view host_part(std::string_view authority) {
  if (authority.starts_with('[')) return authority.substr(1, authority.find(']') - 1);
  return authority.substr(0, authority.find(':'));
}

bool is_ip_literal(std::string_view host) {
  in6_addr ignored{};
  const std::string text(host);
  return inet_pton(AF_INET, text.c_str(), &ignored) == 1 ||
         inet_pton(AF_INET6, text.c_str(), &ignored) == 1;
}

bool is_loopback(std::string_view host) {
  return lower_case(host) == "localhost" || host == "::1" ||
         (host.starts_with("127.") && is_ip_literal(host));
}

std::string this_host_name() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

}  // namespace bpfsamp
