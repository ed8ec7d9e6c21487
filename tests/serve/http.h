#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/fd.h"

// Plain sockets on loopback, which can also misbehave as no HTTP library would.
namespace bpfsamp::test {

struct Reply {
  int status = 0;  // 0 if the server hung up without one.
  std::string head;
  std::string body;
};

// Bound to a free port, and not yet listening.
[[nodiscard]] Fd bind_loopback();
[[nodiscard]] int port_of(const Fd& socket);
[[nodiscard]] Fd send_request(int port, const std::string& bytes);
[[nodiscard]] Reply read_reply(const Fd& connection);

using Labels = std::map<std::string, std::string>;

// A page of Prometheus's text format.
struct Metrics {
  struct Sample {
    std::string name;
    Labels labels;
    double value = 0;
  };

  explicit Metrics(std::string page);
  // The samples that have at least these labels.
  [[nodiscard]] std::vector<Sample> all(const std::string& name, const Labels& labels = {}) const;
  [[nodiscard]] double sum(const std::string& name, const Labels& labels = {}) const;

  std::string text;
  std::vector<Sample> samples;
};

}  // namespace bpfsamp::test
