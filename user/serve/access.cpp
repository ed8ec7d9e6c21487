#include "serve/access.h"

#include <absl/strings/escaping.h>
#include <fmt/core.h>

#include "base/socket_address.h"
#include "base/text.h"

namespace bpfsamp::serve {
namespace {

// Takes the same time wherever the two differ.
bool equals_secret(std::string_view offered, std::string_view secret) {
  unsigned difference = offered.size() == secret.size() ? 0 : 1;
  for (size_t i = 0; i < offered.size(); ++i) difference |= offered[i] ^ secret[i % secret.size()];
  return difference == 0;
}

// Browsers and `go tool pprof` can only send the token as a password.
std::string offered_token(std::string_view authorization) {
  const std::vector<std::string_view> words = split(authorization, ' ');
  if (words.size() != 2) return {};
  const std::string scheme = lower_case(words[0]);
  if (scheme == "bearer") return std::string(words[1]);
  std::string login;
  if (scheme != "basic" || !absl::Base64Unescape(std::string(words[1]), &login)) return {};
  return login.substr(login.find(':') + 1);
}

// A web page can point its own domain at 127.0.0.1 and so read what loopback serves.
bool names_this_machine(std::string_view host) {
  return host.empty() || is_ip_literal(host) || is_loopback(host) ||
         lower_case(host) == lower_case(this_host_name());
}

}  // namespace

Status check_exposure(const Settings& settings) {
  const SocketAddress address = TRY(SocketAddress::parse(settings.listen.address));
  const bool guarded = !settings.listen.certificate.empty() && !settings.token.empty();
  if (guarded || settings.insecure || is_loopback(address.host())) return {};
  return mistake(fmt::format("{} can be reached from other machines", address.text()),
                 "give --tls-cert, --tls-key and --token-file, or else --insecure");
}

std::optional<Response> refuse_access(const Request& request, const Settings& settings) {
  if (settings.token.empty()) {
    if (settings.insecure || names_this_machine(host_part(request.host))) return std::nullopt;
    return Response{403, "ask for localhost or an IP address; other names need --token-file\n"};
  }
  if (equals_secret(offered_token(request.authorization), settings.token)) return std::nullopt;
  return Response{
      .status = 401,
      .body = "send the token as a bearer token, or as the password of any user\n",
      .headers = {{"WWW-Authenticate", "Bearer"}, {"WWW-Authenticate", "Basic realm=\"bpfsamp\""}}};
}

}  // namespace bpfsamp::serve
