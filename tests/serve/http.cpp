#include "http.h"

#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <iomanip>
#include <sstream>

#include "support/process.h"

namespace bpfsamp::test {
namespace {

Fd loopback_socket(int port, int (*attach)(int, const sockaddr*, socklen_t)) {
  Fd made(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval patience{kPatience.count()};
  setsockopt(made.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  if (attach(made.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return {};
  return made;
}

}  // namespace

Fd bind_loopback() { return loopback_socket(0, bind); }

int port_of(const Fd& socket) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin_port);
}

Fd send_request(int port, const std::string& bytes) {
  Fd connection = loopback_socket(port, connect);
  send(connection.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return connection;
}

Reply read_reply(const Fd& connection) {
  std::string bytes;
  std::array<char, 65536> piece;
  for (ssize_t size = 0; (size = read(connection.get(), piece.data(), piece.size())) > 0;) {
    bytes.append(piece.data(), size);
  }
  const size_t end = bytes.find("\r\n\r\n");
  if (end == std::string::npos) return {};
  return {std::stoi(bytes.substr(bytes.find(' '), 4)), bytes.substr(0, end), bytes.substr(end + 4)};
}

Metrics::Metrics(std::string page) : text(std::move(page)) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('#')) continue;
    Sample& sample = samples.emplace_back(Sample{line.substr(0, line.find_first_of("{ "))});
    std::istringstream rest(line.substr(sample.name.size()));
    for (int next = rest.get(); next == '{' || next == ','; next = rest.get()) {
      std::string name;
      std::getline(rest, name, '=');
      rest >> std::quoted(sample.labels[name]);
    }
    sample.value = std::stod(line.substr(line.rfind(' ')));
  }
}

std::vector<Metrics::Sample> Metrics::all(const std::string& name, const Labels& labels) const {
  std::vector<Sample> found;
  std::ranges::copy_if(samples, std::back_inserter(found), [&](const Sample& sample) {
    return sample.name == name && std::ranges::includes(sample.labels, labels);
  });
  return found;
}

double Metrics::sum(const std::string& name, const Labels& labels) const {
  double total = 0;
  for (const Sample& sample : all(name, labels)) total += sample.value;
  return total;
}

}  // namespace bpfsamp::test
