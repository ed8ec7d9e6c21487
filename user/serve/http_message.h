#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/result.h"
#include "base/text.h"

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

// With its header, `go tool pprof` shows the text.
inline Response refusal(unsigned status, const std::string& text) {
  return {.status = status, .body = printable(text) + '\n', .headers = {{"X-Go-Pprof", "1"}}};
}

inline Response refusal(const Error& error) {
  return refusal(error.kind == Error::Kind::kMistake ? 400 : 500,
                 error.fix.empty() ? error.cause : error.cause + "; " + error.fix);
}

}  // namespace bpfsamp::serve
