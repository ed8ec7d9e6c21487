#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace bpfsamp::serve {

using NamedValues = std::vector<std::pair<std::string, std::string>>;

// Always a GET or a HEAD.
struct Request {
  uint64_t id = 0;
  std::string path;
  NamedValues parameters;
  std::string host;
  std::string authorization;
};

struct Response {
  unsigned status = 200;
  std::string body;
  std::string type = "text/plain; charset=utf-8";
  NamedValues headers;
};

}  // namespace bpfsamp::serve
